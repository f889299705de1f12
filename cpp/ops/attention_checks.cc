#include "ops/attention_checks.h"

#include <cmath>

#include "ops/views.h"

namespace hotops::ops {
namespace {

int64_t window_side(int64_t given) {
  return given < 0 ? Attention::kUnlimited : lesser(given, Attention::kUnlimited - 1);
}

void expect_slopes(const Operand& slopes, int64_t sequences, int64_t heads) {
  if (!slopes) return;
  expect_dtype(slopes, DType::kFloat32);
  const Shape shared{heads}, each{sequences, heads};
  if (slopes.shape == shared || slopes.shape == each) return;
  refuse_shape(slopes, shared, " or ", each);
}

void expect_window(const Shape& window_size) {
  if (window_size.rank() == 2 && window_size[0] >= -1 && window_size[1] >= -1) return;
  fail(ErrorKind::kValue, "'window_size' is ", window_size,
       ", expected (left, right), each a number of keys or -1 for all");
}

}  // namespace

void expect_head_size(const Operand& tensor) {
  if (tensor.shape[-1] <= kMaxHeadSize) return;
  refuse_shape(tensor, "a head size of at most ", kMaxHeadSize);
}

void expect_no_dropout(double dropout_p) {
  if (dropout_p == 0) return;
  const bool is_probability = dropout_p > 0 && dropout_p <= 1;
  fail(is_probability ? ErrorKind::kNotImplemented : ErrorKind::kValue, "'dropout_p' is ",
       dropout_p, ", expected 0: dropout only serves training");
}

void expect_key_dtype(const Operand& key, const Operand& query) {
  if (query.dtype == DType::kFloat64) return expect_dtype_of(key, query);
  if (key.dtype == query.dtype || is_float8(key.dtype)) return;
  const bool is_wide = query.dtype == DType::kFloat32;
  if (is_wide && is_16_bit_float(key.dtype)) return;
  refuse_dtype(key, query.dtype, " like ", query.name, is_wide ? ", float16, bfloat16" : "",
               " or a float8");
}

void expect_descale(const Operand& scales, const Operand& cache, const Shape& shape) {
  if (!scales) return;
  if (!is_float8(cache.dtype)) {
    fail(ErrorKind::kValue, scales.name, " is a tensor, expected None since ", cache.name,
         " has dtype ", cache.dtype, " and not a float8");
  }
  expect_dtype(scales, DType::kFloat32);
  expect_broadcasts_to(scales, shape);
}

HeadStrides strides_per_head(const Operand& tensor) {
  return {tensor.dtype, stride_from_end(tensor, -2), 0, stride_from_end(tensor, -1), 0};
}

void expect_axes(const Operand& tensor, int rank, const char* axes) {
  if (tensor.rank() == rank) return;
  refuse_shape(tensor, "(", axes, ")");
}

void expect_same_type_and_shape(const Operand& tensor, const Operand& model) {
  expect_dtype_of(tensor, model);
  if (tensor.shape == model.shape) return;
  refuse_shape(tensor, model.shape, " like ", model.name);
}

void expect_values_for(const Operand& values, const Operand& keys) {
  expect_dtype_of(values, keys);
  const Shape tokens = keys.shape.first(keys.rank() - 1);
  if (values.rank() == keys.rank() && values.shape.first(tokens.rank()) == tokens) return;
  refuse_shape(values, "the axes ", tokens, " of ", keys.name, " and then a head size");
}

void expect_index_vector(const Operand& tensor, std::optional<int64_t> length) {
  if (!tensor) return;
  expect_index(tensor);
  if (length) return expect_shape(tensor, {*length});
  if (tensor.rank() == 1 && tensor.shape[0] > 0) return;
  refuse_shape(tensor, "(batch + 1,)");
}

void expect_block_table(const Operand& table, std::optional<int64_t> rows) {
  if (!table) return;
  expect_index(table);
  expect_axes(table, 2, "batch, max_blocks");
  if (rows) expect_shape(table, {*rows, table.shape[1]});
}

void expect_heads(const Operand& q, const Operand& k, const Operand& v) {
  if (q.dtype != DType::kFloat32 && !is_16_bit_float(q.dtype)) {
    refuse_dtype(q, "float32, float16 or bfloat16");
  }
  expect_key_dtype(k, q);
  expect_values_for(v, k);
  expect_head_size(q);
  expect_head_size(v);
  expect_length(k, -1, q.shape[-1], q);
  const int64_t heads = q.shape[-2], kv_heads = k.shape[-2];
  if (heads == kv_heads || (heads > 0 && kv_heads > 0 && heads % kv_heads == 0)) return;
  fail(ErrorKind::kValue, q.name, " has ", heads, " heads, expected a positive multiple of the ",
       kv_heads, " of ", k.name);
}

void expect_softcap(double softcap) {
  // Kernels divide by it in float32.
  if (softcap == 0 || (softcap >= 1e-30 && softcap <= 1e30)) return;
  fail(ErrorKind::kValue, "'softcap' is ", softcap, ", expected 0 for none, or 1e-30 to 1e30");
}

int64_t slots_in(const Operand& keys, const Operand& block_table) {
  int64_t slots;
  // Broadcast tensors can be of any length.
  if (__builtin_mul_overflow(keys.shape[-3], block_table ? block_table.shape[1] : 1, &slots)) {
    return Attention::kUnlimited;
  }
  return lesser(slots, Attention::kUnlimited);
}

HeadStrides head_strides(const Operand& tensor) {
  return {tensor.dtype, stride_from_end(tensor, -4), stride_from_end(tensor, -3),
          stride_from_end(tensor, -2), stride_from_end(tensor, -1)};
}

IndexStrides index_strides(const Operand& tensor) {
  if (!tensor) return {};
  return {tensor.dtype, tensor.strides[0], tensor.rank() > 1 ? tensor.strides[1] : 0};
}

void check_flash_options(const FlashArguments& given, int64_t sequences) {
  const int64_t heads = given.q.shape[-2], kv_heads = given.k.shape[-2];
  expect_slopes(given.alibi_slopes, sequences, heads);
  expect_window(given.window_size);
  expect_shape(given.sinks, {heads});
  expect_descale(given.k_descale, given.k, {sequences, kv_heads});
  expect_descale(given.v_descale, given.v, {sequences, kv_heads});
}

Attention describe_flash(const FlashArguments& given) {
  Attention attention;
  attention.queries = given.q.shape[-3];
  attention.slots = slots_in(given.k, given.block_table);
  attention.heads = given.q.shape[-2];
  attention.heads_per_key = attention.heads_per_value =
      attention.heads > 0 ? attention.heads / given.k.shape[-2] : 1;
  attention.key_size = given.q.shape[-1];
  attention.value_size = given.v.shape[-1];
  attention.window_left = window_side(given.window_size[0]);
  attention.window_right = given.causal ? 0 : window_side(given.window_size[1]);
  attention.query = head_strides(given.q);
  attention.key = head_strides(given.k);
  attention.value = head_strides(given.v);
  attention.out = head_strides(given.out);
  attention.slopes = strides_per_head(given.alibi_slopes);
  attention.sinks = strides_per_head(given.sinks);
  attention.key_scales = strides_per_head(given.k_descale);
  attention.value_scales = strides_per_head(given.v_descale);
  const Operand& sums = given.softmax_lse;
  attention.log_sum_exp = {sums.dtype, stride_from_end(sums, -3), stride_from_end(sums, -1),
                           stride_from_end(sums, -2), 0};
  if (given.block_table) {
    attention.page_table = index_strides(given.block_table);
    attention.pages = given.k.shape[0];
    attention.page_size = given.k.shape[1];
  }
  return attention;
}

double scale_or_default(std::optional<double> scale, const Attention& attention) {
  return scale ? *scale : 1 / std::sqrt(static_cast<double>(greater(attention.key_size, 1)));
}

}  // namespace hotops::ops
