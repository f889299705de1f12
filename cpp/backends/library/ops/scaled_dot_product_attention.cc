#include "schemas/scaled_dot_product_attention.h"

#include "backends/library/arithmetic.h"
#include "backends/library/attention.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::ScaledDotProductAttention;

constexpr int64_t kMostFusedSize = 256;

// [batch, heads, rows, columns], where the batch is all the axes that `out` has before its heads.
Value with_four_axes(const Value& x, const Value& out) {
  const auto rank = static_cast<int>(greater(out.rank(), 4));
  Value padded = x;
  while (padded.rank() < rank) padded = padded.unsqueezed(0);
  Shape full = padded.shape;
  for (int axis = -out.rank(); axis < -3; ++axis) full[axis] = out.shape[axis];
  return reshaped(padded.broadcast(full),
                  {full.first(rank - 3).count(), full[-3], full[-2], full[-1]});
}

// The vendor's call takes the batch as sequences of tokens, each with all its heads.
bool compose_fused(const AttentionParts& parts, const Value& key, const Value& value,
                   bool is_causal) {
  if (parts.mask || parts.query.empty() || key.empty() || key.shape != value.shape) return false;
  if (parts.sinks || key.dtype != parts.query.dtype || key.shape[3] > kMostFusedSize) return false;
  const int64_t batch = key.shape[0], queries = parts.query.shape[2];
  const auto by_token = [](const Value& x) {
    return Shape{x.shape[0] * x.shape[2], x.shape[1], x.shape[3]};
  };
  Composer& composer = *key.composer;
  const Value tokens = like(parts.query, by_token(parts.query)), slots = like(key, by_token(key));
  const Value starts = composer.temporary(DType::kInt32, {batch + 1});
  if (!takes_dense(Primitive::kAttention, {tokens, tokens, slots, slots, starts, starts})) {
    return false;
  }
  const auto tokens_of = [&](const Value& x) { return reshaped(x.swapped(1, 2), by_token(x)); };
  const Value sequences = arange(composer, batch + 1);
  write_as(parts.out.swapped(1, 2), tokens.shape, [&](const Value& out) {
    call(Primitive::kAttention, {out},
         {tokens_of(parts.query), tokens_of(key), tokens_of(value), sequences * queries,
          sequences * parts.slots},
         {Scalar::of_run(kScaleNumber), is_causal ? 1.0 : 0.0});
  });
  return true;
}

struct Recipe {
  enum Variant { kAnyScale, kScaleUpToOne };

  static void compose(Composer& composer, const Op::Spec& spec, int variant) {
    const Value out = composer[spec.out];
    const int64_t heads = out.rank() > 2 ? out.shape[-3] : 1;
    const Shape shape{out.shape.first(greater(out.rank() - 3, 0)).count(), heads, out.shape[-2],
                      out.shape[-1]};
    const Value key = with_four_axes(composer[spec.key], out);
    const Value value = with_four_axes(composer[spec.value], out);
    AttentionParts parts{.keys = slices_of(key), .values = slices_of(value), .slots = key.shape[2]};
    parts.query = with_four_axes(composer[spec.query], out)
                      .broadcast({shape[0], heads, shape[2], key.shape[3]});
    if (spec.attn_mask) parts.mask = with_four_axes(composer[spec.attn_mask], out);
    parts.sinks = for_all_queries(composer[spec.sinks]);
    const auto scales = [&](const Operand& given) {
      const Value own = for_all_queries(by_query_head(composer[given], heads));
      return own ? with_four_axes(own, out) : own;
    };
    parts.key_scales = scales(spec.k_descale);
    parts.value_scales = scales(spec.v_descale);
    write_as(out, shape, [&](const Value& result) {
      parts.out = result;
      if (variant == kScaleUpToOne && compose_fused(parts, key, value, spec.is_causal)) return;
      if (spec.is_causal) parts.sight.last = arange(composer, shape[2]);
      attend(parts, false);
    });
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    Choice choice = choose_attention(arguments_of(args, attention_of(spec)));
    const auto scale = static_cast<float>(choice.numbers[kScaleNumber]);
    choice.variant = scale > 0 && scale <= 1 ? kScaleUpToOne : kAnyScale;
    submit(choice);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
