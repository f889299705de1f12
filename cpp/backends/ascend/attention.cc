#include "backends/ascend/attention.h"

#include <aclnnop/aclnn_arange.h>
#include <aclnnop/aclnn_fused_infer_attention_score_v3.h>
#include <aclnnop/aclnn_lt_tensor.h>

#include <algorithm>
#include <limits>

#include "backends/ascend/sequence.h"
#include "backends/ascend/status.h"

namespace hotops::ascend {
namespace {

using ops::Attention;
using Lengths = Attention::Lengths;

// CANN's limits.
constexpr int64_t kMaxHeads = 256, kMaxHeadSize = 256, kMaxHeadsPerKey = 64, kMaxSequences = 4096,
                  kMaxTokenWidth = 65535;
constexpr int64_t kMultiple = 16, kMaxDecodePage = 512, kPrefillPage = 128;
constexpr int64_t kMaskSide = 2048;
constexpr int64_t kNoMask = 0, kBottomRightCausal = 3;

enum Address { kQuery, kKey, kValue, kOut, kPageTable };

int64_t key_heads(const Attention& attention) { return attention.heads / attention.heads_per_key; }

// Whether strides of these lengths, outermost first, are row-major.
bool is_row_major(const Shape& strides, const Shape& shape) {
  const Shape wanted = row_major_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != wanted[axis]) return false;
  }
  return true;
}

// The shape is [sequences or pages, tokens, heads, size].
bool is_token_major(const ops::HeadStrides& tensor, const Shape& shape) {
  return is_row_major({tensor.sequence, tensor.token, tensor.head, tensor.element}, shape);
}

bool is_head_major(const ops::HeadStrides& tensor, const Shape& shape) {
  return is_row_major({tensor.sequence, tensor.head, tensor.token, tensor.element},
                      {shape[0], shape[2], shape[1], shape[3]});
}

bool has_plain_options(const Attention& attention) {
  const bool is_causal_or_full =
      attention.window_right == 0 || attention.window_right == Attention::kUnlimited;
  return is_causal_or_full && attention.window_left == Attention::kUnlimited && !attention.slopes &&
         !attention.log_sum_exp && !attention.left_padding && !attention.cache_rows &&
         !attention.cosines && attention.appended == 0 && !attention.sinks;
}

bool has_fitting_sizes(const Attention& attention) {
  return is_16_bit_float(attention.query.dtype) && attention.queries > 0 && attention.slots > 0 &&
         attention.sequences > 0 && attention.sequences <= kMaxSequences && attention.heads > 0 &&
         attention.heads <= kMaxHeads && attention.heads_per_key <= kMaxHeadsPerKey &&
         attention.key.dtype == attention.query.dtype &&
         attention.value_size == attention.key_size && attention.key_size <= kMaxHeadSize &&
         attention.key_size > 0 && attention.key_size % kMultiple == 0 &&
         key_heads(attention) * attention.key_size <= kMaxTokenWidth;
}

bool has_dense_indices(const Attention& attention) {
  const auto is_vector = [](const ops::IndexStrides& indices, int64_t length) {
    return !indices || is_row_major({indices.sequence}, {length});
  };
  const ops::IndexStrides& table = attention.page_table;
  return is_vector(attention.query_starts, attention.sequences + 1) &&
         is_vector(attention.key_starts, attention.sequences + 1) &&
         is_vector(attention.cached, attention.sequences) &&
         (!table || (table.dtype == DType::kInt32 &&
                     is_row_major({table.sequence, table.column},
                                  {attention.sequences, attention.slots / attention.page_size})));
}

template <class T>
std::vector<T> download(const void* data, int64_t count, void* stream) {
  std::vector<T> values(count);
  device::copy_bytes(values.data(), data, count * sizeof(T), device::Direction::kToHost, stream);
  device::wait_for(stream);
  return values;
}

Integers download(DType dtype, const void* data, int64_t count, void* stream) {
  if (dtype == DType::kInt64) return download<int64_t>(data, count, stream);
  const std::vector<int32_t> narrow = download<int32_t>(data, count, stream);
  return {narrow.begin(), narrow.end()};
}

// Those of consecutive sequences, or none unless each has a token.
std::optional<Integers> lengths_between(const Integers& starts) {
  Integers lengths;
  for (size_t i = 1; i < starts.size(); ++i) {
    if (starts[i - 1] < 0 || starts[i] <= starts[i - 1]) return std::nullopt;
    lengths.push_back(starts[i] - starts[i - 1]);
  }
  return lengths;
}

// CANN checks no page, and wants as many in the cache as the sequences use, even if they share.
bool has_good_pages(const Attention& attention, const Integers& table, const Integers& lengths) {
  const int64_t columns = attention.slots / attention.page_size;
  int64_t all_used = 0;
  for (int64_t row = 0; row < attention.sequences; ++row) {
    const int64_t used = ceil_div(lengths[row], attention.page_size);
    const auto is_inside = [&](int64_t page) { return page >= 0 && page < attention.pages; };
    if (!std::ranges::all_of(std::span(table).subspan(row * columns, used), is_inside))
      return false;
    all_used += used;
  }
  return all_used <= attention.pages;
}

// True above the diagonal. The kernel slides it along sequences of any length.
Place add_causal_mask(Sequence& calls) {
  const Place steps = calls.temporary(DType::kInt32, {kMaskSide});
  const Place mask = calls.temporary(DType::kBool, {kMaskSide, kMaskSide});
  calls.add(HOTOPS_ACLNN(Arange), Integer{0}, Integer{kMaskSide}, Integer{1}, steps);
  calls.add(HOTOPS_ACLNN(LtTensor), steps.viewed({kMaskSide, 1}), steps.viewed({1, kMaskSide}),
            mask);
  return mask;
}

// Phase one without quantization, padding, a shared prefix or a second rotary part.
aclnnStatus prepare(const aclTensor* query, const aclTensorList* key, const aclTensorList* value,
                    const aclTensor* mask, const aclIntArray* query_ends,
                    const aclIntArray* key_lengths, const aclTensor* page_table, int64_t heads,
                    double scale, const char* layout, int64_t key_heads, int64_t page_size,
                    const aclTensor* out, uint64_t* workspace_bytes, aclOpExecutor** executor) {
  constexpr int64_t kEveryToken = std::numeric_limits<int32_t>::max();
  constexpr std::nullptr_t none = nullptr;
  return aclnnFusedInferAttentionScoreV3GetWorkspaceSize(
      query, key, value, /*pseShift=*/none, mask, query_ends, key_lengths,
      /*quantization:*/ none, none, none, none, none, none, none, page_table,
      /*padding:*/ none, none, /*quantization:*/ none, none, none, none,
      /*prefix:*/ none, none, none, /*rope:*/ none, none, none, heads, scale, kEveryToken,
      kEveryToken, const_cast<char*>(layout), key_heads, mask ? kBottomRightCausal : kNoMask,
      /*innerPrecise=*/0, page_size, /*antiquantMode=*/0, /*softmaxLseFlag=*/false,
      /*keyAntiquantMode=*/0, /*valueAntiquantMode=*/0, out, /*softmaxLse=*/none, workspace_bytes,
      executor);
}

}  // namespace

std::optional<FusedAttention> FusedAttention::plan(const Attention& attention) {
  if (!has_plain_options(attention) || !has_fitting_sizes(attention)) return std::nullopt;
  const bool is_cumulative = attention.lengths == Lengths::kCumulative;
  const bool is_paged = static_cast<bool>(attention.page_table);
  const int64_t heads = key_heads(attention), size = attention.key_size, page = attention.page_size;
  if (!is_cumulative && (attention.queries != 1 || attention.rows != attention.sequences)) {
    return std::nullopt;
  }
  const Shape queries{is_cumulative ? 1 : attention.sequences, attention.queries, attention.heads,
                      size};
  const Shape keys = is_paged ? Shape{attention.pages, page, heads, size}
                              : Shape{queries[0], attention.slots, heads, size};
  if (keys.count() == 0 || !has_dense_indices(attention) ||
      !is_token_major(attention.query, queries) || !is_token_major(attention.out, queries)) {
    return std::nullopt;
  }
  const bool by_token =
      is_token_major(attention.key, keys) && is_token_major(attention.value, keys);
  const bool by_head = is_head_major(attention.key, keys) && is_head_major(attention.value, keys);
  const bool is_decode = !is_cumulative || (is_paged && attention.queries == attention.sequences);
  if (!is_paged) {
    if (!by_token) return std::nullopt;
    return is_decode ? FusedAttention(attention, Form::kDecode, keys)
                     : FusedAttention(attention, Form::kRagged, keys.last(3));
  }
  const Shape flat_pages{attention.pages, page, heads * size};
  if (is_decode && (by_token || by_head) && page % kMultiple == 0 && page <= kMaxDecodePage) {
    return FusedAttention(attention, Form::kDecode,
                          by_token ? flat_pages : Shape{attention.pages, heads, page, size});
  }
  if (is_decode || !by_token || page != kPrefillPage) return std::nullopt;
  return FusedAttention(attention, Form::kRagged, flat_pages);
}

bool FusedAttention::run(const ops::AttentionArguments& arguments, void* stream) const {
  const bool is_plain = arguments.softcap == 0 && arguments.scale > 0;
  if (!is_plain || device::is_capturing(stream)) return false;
  const Attention& attention = attention_;
  const int64_t sequences = attention.sequences;
  Integers query_ends, key_lengths(sequences, arguments.all_cached);
  if (attention.cached) {
    key_lengths = download(attention.cached.dtype, arguments.cached, sequences, stream);
  }
  Integers key_starts;
  if (attention.lengths == Lengths::kCumulative) {
    const Integers query_starts =
        download(attention.query_starts.dtype, arguments.query_starts, sequences + 1, stream);
    key_starts = download(attention.key_starts.dtype, arguments.key_starts, sequences + 1, stream);
    const auto queries = lengths_between(query_starts), keys = lengths_between(key_starts);
    if (!queries || !keys || query_starts[0] != 0 || query_starts.back() != attention.queries) {
      return false;
    }
    // A query that sees no key must give 0.
    if (attention.window_right == 0 && !std::ranges::equal(*queries, *keys, std::less_equal())) {
      return false;
    }
    query_ends.assign(query_starts.begin() + 1, query_starts.end());
    key_lengths = *keys;
  }
  const auto [least, most] = std::ranges::minmax(key_lengths);
  if (least < 1 || most > attention.slots) return false;
  if (attention.page_table) {
    const int64_t entries = sequences * (attention.slots / attention.page_size);
    const Integers table = download(DType::kInt32, arguments.page_table, entries, stream);
    if (!has_good_pages(attention, table, key_lengths)) return false;
  } else if (form_ == Form::kRagged) {
    if (key_starts[0] != 0 || key_starts.back() != attention.slots) return false;
    key_lengths.assign(key_starts.begin() + 1, key_starts.end());  // here they are cumulative
  }
  try {
    launch(arguments, form_ == Form::kRagged ? query_ends : Integers{}, key_lengths, stream);
  } catch (const Refusal&) {
    return false;  // the limits differ between chips and releases of CANN
  }
  return true;
}

// The lengths are baked into the executor, so it is not kept.
void FusedAttention::launch(const ops::AttentionArguments& arguments, const Integers& query_ends,
                            const Integers& key_lengths, void* stream) const {
  const Attention& attention = attention_;
  const DType dtype = attention.query.dtype;
  const int64_t sequences = attention.sequences, heads = attention.heads, size = attention.key_size;
  const auto [layout, queries] =
      form_ == Form::kRagged ? std::pair("TND", Shape{attention.queries, heads, size})
      : attention.page_table ? std::pair("BNSD", Shape{sequences, heads, 1, size})
                             : std::pair("BSND", Shape{sequences, 1, heads, size});
  Sequence calls(/*reuses_executors=*/false);
  std::optional<Place> mask, table;
  if (form_ == Form::kRagged && attention.window_right == 0) mask = add_causal_mask(calls);
  if (attention.page_table) {
    table =
        dense_place(DType::kInt32, {sequences, attention.slots / attention.page_size}, kPageTable);
  }
  calls.add("aclnnFusedInferAttentionScoreV3", prepare, aclnnFusedInferAttentionScoreV3,
            dense_place(dtype, queries, kQuery), ListOf{dense_place(dtype, key_shape_, kKey)},
            ListOf{dense_place(dtype, key_shape_, kValue)}, mask, query_ends, key_lengths, table,
            heads, arguments.scale, layout, key_heads(attention), attention.page_size,
            dense_place(dtype, queries, kOut));
  void* const addresses[] = {const_cast<void*>(arguments.query), const_cast<void*>(arguments.key),
                             const_cast<void*>(arguments.value), arguments.out,
                             const_cast<void*>(arguments.page_table)};
  library::Scratch::Sizes sizes{};
  library::Scratch scratch(sizes, stream);
  calls.run(addresses, scratch, stream);
}

}  // namespace hotops::ascend
