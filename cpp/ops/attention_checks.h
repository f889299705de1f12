#pragma once

// The checks and conversions that the attention operators share.

#include <optional>

#include "ops/attention.h"
#include "ops/checks.h"

namespace hotops::ops {

void expect_head_size(const Operand& tensor);
void expect_no_dropout(double dropout_p);
// Keys and values have the dtype of `query`, 16 bits if that is float32, or 8 unless it is float64.
void expect_key_dtype(const Operand& key, const Operand& query);
// Factors of a float8 `cache`, which broadcast to `shape`. This passes an absent tensor.
void expect_descale(const Operand& scales, const Operand& cache, const Shape& shape);

// Of a tensor that broadcasts to [sequences, heads].
HeadStrides strides_per_head(const Operand& tensor);

// The rest are for the two operators that follow FlashAttention.

// `axes` names them, for the message.
void expect_axes(const Operand& tensor, int rank, const char* axes);
void expect_same_type_and_shape(const Operand& tensor, const Operand& model);
// Of one dtype and shape, but for the last axis.
void expect_values_for(const Operand& values, const Operand& keys);
// These two pass an absent tensor.
void expect_index_vector(const Operand& tensor, std::optional<int64_t> length);
void expect_block_table(const Operand& table, std::optional<int64_t> rows);
// The last two axes of each are heads and their elements. The ranks have been checked.
void expect_heads(const Operand& q, const Operand& k, const Operand& v);
void expect_softcap(double softcap);

// How many keys a sequence has room for, in a tensor that ends with tokens, heads and elements.
int64_t slots_in(const Operand& keys, const Operand& block_table);

// Of a tensor that ends with tokens, heads and elements, perhaps after sequences or pages.
HeadStrides head_strides(const Operand& tensor);
IndexStrides index_strides(const Operand& tensor);

struct FlashArguments {
  const Operand &q, &k, &v, &block_table, &alibi_slopes, &out, &softmax_lse;
  const Operand &sinks, &k_descale, &v_descale;
  bool causal;
  const Shape& window_size;
};

// Those that both operators have beside their lengths.
void check_flash_options(const FlashArguments& given, int64_t sequences);

// Leaves the sequences and their lengths to the caller.
Attention describe_flash(const FlashArguments& given);

double scale_or_default(std::optional<double> scale, const Attention& attention);

}  // namespace hotops::ops
