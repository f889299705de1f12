#pragma once

// The checks and conversions that the attention operators share.

#include <optional>

#include "ops/attention.h"
#include "ops/checks.h"

namespace hotops::ops {

void expect_head_size(const Operand& tensor);
void expect_no_dropout(double dropout_p);
// Keys and values are kept in the dtype of `tokens`, or in 16 bits if that is float32.
void expect_cache_dtype(const Operand& cache, const Operand& tokens);

// The rest are for the two operators that follow FlashAttention.

// `axes` names them, for the message.
void expect_axes(const Operand& tensor, int rank, const char* axes);
void expect_same_type_and_shape(const Operand& tensor, const Operand& model);
// These three pass an absent tensor.
void expect_index_vector(const Operand& tensor, std::optional<int64_t> length);
void expect_block_table(const Operand& table, std::optional<int64_t> rows);
void expect_slopes(const Operand& slopes, int64_t sequences, int64_t heads);
// The last two axes of each are heads and their elements. The ranks have been checked.
void expect_heads(const Operand& q, const Operand& k, const Operand& v);
void expect_window(const Shape& window_size);
void expect_softcap(double softcap);

// How many keys a sequence has room for, in a tensor that ends with tokens, heads and elements.
int64_t slots_in(const Operand& keys, const Operand& block_table);

// Of a tensor that ends with tokens, heads and elements, perhaps after sequences or pages.
HeadStrides head_strides(const Operand& tensor);
IndexStrides index_strides(const Operand& tensor);

struct FlashArguments {
  const Operand &q, &k, &v, &block_table, &alibi_slopes, &out, &softmax_lse;
  bool causal;
  const Shape& window_size;
};

// Leaves the sequences and their lengths to the caller.
Attention describe_flash(const FlashArguments& given);

double scale_or_default(std::optional<double> scale, const Attention& attention);

}  // namespace hotops::ops
