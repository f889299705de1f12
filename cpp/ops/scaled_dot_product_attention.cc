#include "schemas/scaled_dot_product_attention.h"

#include "ops/attention_checks.h"
#include "ops/views.h"

namespace hotops::ops {
namespace {

using Spec = ScaledDotProductAttention::Spec;

constexpr int kHeadAxis = -3, kSequenceAxis = -4;

// Axes count from the end, and those that a tensor lacks are broadcast.
int64_t size_at(const Operand& tensor, int axis) {
  return tensor.rank() >= -axis ? tensor.shape[axis] : 1;
}

void expect_groups(const Operand& shared, const Operand& query) {
  const int64_t heads = query.shape[kHeadAxis], own = shared.shape[kHeadAxis];
  if (own == heads || (own > 0 && heads % own == 0)) return;
  fail(ErrorKind::kValue, shared.name, " has ", own, " heads, expected a divisor of the ", heads,
       " of ", query.name);
}

void check_batch(const Spec& spec) {
  const auto rank = greater(spec.query.rank(), greater(spec.key.rank(), spec.value.rank()));
  for (int axis = -static_cast<int>(rank); axis <= kHeadAxis; ++axis) {
    int64_t size = size_at(spec.query, axis);
    for (const Operand* other : {&spec.key, &spec.value}) {
      const int64_t own = size_at(*other, axis);
      if (axis == kHeadAxis && spec.enable_gqa) {
        expect_groups(*other, spec.query);
      } else if (size == 1) {
        size = own;
      } else if (own != 1 && own != size) {
        fail(ErrorKind::kValue, other->name, " has shape ", other->shape, ", expected 1 or ", size,
             " on axis ", axis, axis == kHeadAxis ? ", or enable_gqa=True for grouped heads" : "");
      }
    }
  }
}

void check_mask(const Spec& spec) {
  Shape scores = ScaledDotProductAttention::shape_of_out(spec);
  scores[-1] = spec.key.shape[-2];
  const Operand& mask = spec.attn_mask;
  if (mask.dtype != DType::kBool && mask.dtype != DType::kFloat32 &&
      mask.dtype != spec.query.dtype) {
    refuse_dtype(mask, "bool, float32 or the dtype of ", spec.query.name);
  }
  expect_broadcasts_to(mask, scores);
  if (spec.is_causal) {
    fail(ErrorKind::kValue, "'is_causal' is True, expected False since ", mask.name, " is given");
  }
}

void check_per_head(const Spec& spec) {
  const Shape out = ScaledDotProductAttention::shape_of_out(spec);
  const auto length = [&](int axis) { return out.rank() >= -axis ? out[axis] : 1; };
  expect_shape(spec.sinks, {length(kHeadAxis)});
  const auto shape_for = [&](const Operand& cache) {
    return Shape{length(kSequenceAxis), size_at(cache, kHeadAxis)}.last(lesser(out.rank() - 2, 2));
  };
  expect_descale(spec.k_descale, spec.key, shape_for(spec.key));
  expect_descale(spec.v_descale, spec.value, shape_for(spec.value));
}

HeadStrides strides_by_head(const Operand& tensor) {
  return {tensor.dtype, stride_from_end(tensor, kSequenceAxis), stride_from_end(tensor, -2),
          stride_from_end(tensor, kHeadAxis), stride_from_end(tensor, -1)};
}

}  // namespace

void ScaledDotProductAttention::check(const Spec& spec) {
  const Operand &query = spec.query, &key = spec.key, &value = spec.value;
  expect_key_dtype(key, query);
  expect_dtype_of(value, key);
  for (const Operand* tensor : {&query, &key, &value}) {
    expect_least_rank(*tensor, spec.enable_gqa ? 3 : 2);
    expect_head_size(*tensor);
  }
  expect_length(key, -1, query.shape[-1], query);
  expect_length(value, -2, key.shape[-2], key);
  check_batch(spec);
  if (spec.attn_mask) check_mask(spec);
  check_per_head(spec);
}

void ScaledDotProductAttention::check(const Spec&, const Numbers& numbers) {
  expect_no_dropout(numbers.dropout_p);
}

Attention attention_of(const Spec& spec) {
  Attention attention;
  attention.is_top_left = true;
  attention.sequences = size_at(spec.out, kSequenceAxis);
  attention.queries = spec.query.shape[-2];
  attention.slots = spec.key.shape[-2];
  attention.heads = size_at(spec.out, kHeadAxis);
  if (attention.heads > 0) {
    attention.heads_per_key = attention.heads / size_at(spec.key, kHeadAxis);
    attention.heads_per_value = attention.heads / size_at(spec.value, kHeadAxis);
  }
  attention.key_size = spec.key.shape[-1];
  attention.value_size = spec.value.shape[-1];
  if (spec.is_causal) attention.window_right = 0;
  attention.query = strides_by_head(spec.query);
  attention.key = strides_by_head(spec.key);
  attention.value = strides_by_head(spec.value);
  attention.mask = strides_by_head(spec.attn_mask);
  attention.out = strides_by_head(spec.out);
  attention.sinks = strides_per_head(spec.sinks);
  attention.key_scales = strides_per_head(spec.k_descale);
  attention.value_scales = strides_per_head(spec.v_descale);
  for (int axis = -spec.out.rank(); axis < kSequenceAxis; ++axis) {
    attention.outer[attention.outer_rank++] = {spec.out.shape[axis],
                                               stride_from_end(spec.query, axis),
                                               stride_from_end(spec.key, axis),
                                               stride_from_end(spec.value, axis),
                                               stride_from_end(spec.attn_mask, axis),
                                               stride_from_end(spec.out, axis)};
  }
  return attention;
}

AttentionArguments arguments_of(const ScaledDotProductAttention::Args& args,
                                const Attention& attention) {
  AttentionArguments arguments;
  arguments.query = args.query;
  arguments.key = args.key;
  arguments.value = args.value;
  arguments.out = args.out;
  arguments.mask = args.attn_mask;
  arguments.sinks = args.sinks;
  arguments.key_scales = args.k_descale;
  arguments.value_scales = args.v_descale;
  arguments.scale = scale_or_default(args.scale, attention);
  return arguments;
}

}  // namespace hotops::ops
