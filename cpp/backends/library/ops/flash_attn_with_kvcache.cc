#include "schemas/flash_attn_with_kvcache.h"

#include <cmath>

#include "backends/device/rotary_positions.h"
#include "backends/library/arithmetic.h"
#include "backends/library/attention.h"
#include "backends/library/caches.h"
#include "backends/library/composition.h"
#include "backends/library/rotation.h"
#include "backends/library/tables.h"

namespace hotops::library {
namespace {

using Op = ops::FlashAttnWithKvcache;

// For each sequence, as int32 or bool [batch, 1]. One that is not valid has no keys.
struct Contexts {
  Contexts(Composer& composer, const Op::Spec& spec, const ops::Attention& attention) {
    const Shape shape{attention.sequences, 1};
    const auto read = [&](const Operand& given, Scalar absent) {
      return given ? narrowed(composer[given]).unsqueezed(1)
                   : composer.constant(DType::kInt32, absent).broadcast(shape);
    };
    const Value length = read(spec.cache_seqlens, Scalar::of_run(kCachedNumber));
    const Value padding = read(spec.cache_leftpad, 0);
    is_valid =
        (0 <= padding) & (padding <= length) & (length <= attention.slots - attention.appended);
    if (spec.cache_batch_idx) {
      const Index named = Index::into(attention.rows, composer[spec.cache_batch_idx].unsqueezed(1));
      is_valid = is_valid & named.is_valid;
      row = named.safe;
    } else {
      row = arange(composer, attention.sequences).unsqueezed(1);
    }
    cached = select(is_valid, length, 0);
    begin = select(is_valid, padding, 0);
    end = select(is_valid, length + attention.appended, 0);
  }

  Value is_valid, row, cached, begin, end;
};

// A float32 copy of `heads` [batch, tokens, heads, size].
Value rotated(Composer& composer, const Op::Spec& spec, const Value& heads,
              const Value& positions) {
  const Index index = Index::into(spec.rotary_cos.shape[0], positions);
  const auto rows_of = [&](const Operand& table) {
    return widened(gather(composer[table], index.safe));
  };
  const Value result = composer.temporary(DType::kFloat32, heads.shape);
  assign(result, heads);
  Angles(rows_of(spec.rotary_cos), rows_of(spec.rotary_sin), index.is_valid)
      .rotate(result, spec.rotary_interleaved);
  return result;
}

// `pages` is the row of the block table for each sequence.
void append(Composer& composer, const Op::Spec& spec, const Contexts& contexts,
            const Value& pages) {
  const Value slot = contexts.cached + arange(composer, spec.k.shape[1]);
  Value page = contexts.row, token = slot, is_stored = contexts.is_valid.broadcast(slot.shape);
  if (pages) {
    const int64_t page_size = spec.k_cache.shape[1];
    const Value column = slot / page_size;
    const Value entry = arange(composer, pages.shape[0]).unsqueezed(1) * pages.shape[1] + column;
    const Index found =
        Index::into(spec.k_cache.shape[0], gather(reshaped(pages, {pages.count()}), entry));
    page = found.safe;
    token = slot - column * page_size;
    is_stored = is_stored & found.is_valid;
  }
  Value keys = composer[spec.k];
  if (spec.rotary_cos) keys = rotated(composer, spec, keys, slot);
  const Scatter scatter({page, token}, is_stored);
  const auto by_token = [&](const Operand& scales) {
    const Shape shape{spec.k.shape[0], spec.k.shape[2]};
    return scales ? composer[scales].broadcast(shape).unsqueezed(1).unsqueezed(3) : Value{};
  };
  store_in_cache(scatter, composer[spec.k_cache], keys, by_token(spec.k_descale));
  store_in_cache(scatter, composer[spec.v_cache], composer[spec.v], by_token(spec.v_descale));
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec, int variant) {
    const ops::Attention attention = attention_of(spec);
    if (attention.sequences == 0) return;
    expect_short_enough(attention.queries, attention.slots);
    const Contexts contexts(composer, spec, attention);
    Value pages;
    if (spec.block_table) {
      pages = narrowed(composer[spec.block_table]);
      if (spec.cache_batch_idx) pages = gather(pages, contexts.row.at(1, 0));
    }
    if (attention.appended > 0) append(composer, spec, contexts, pages);

    Value query = composer[spec.q];
    const Value offsets = arange(composer, attention.queries);
    if (spec.rotary_cos) {
      const bool has_window =
          lesser(attention.window_left, attention.window_right) < ops::Attention::kUnlimited;
      query =
          rotated(composer, spec, query, has_window ? contexts.cached + offsets : contexts.cached);
    }
    AttentionParts parts{.query = query.swapped(1, 2), .slots = attention.slots};
    parts.out = composer[spec.out].swapped(1, 2);
    parts.sight = Sight::through(attention, contexts.begin, contexts.end,
                                 contexts.end + (offsets - attention.queries));
    parts.sight.if_blind = select(contexts.is_valid, composer.constant(DType::kFloat32, 0), NAN);
    if (spec.softmax_lse) parts.log_sum_exp = composer[spec.softmax_lse].unsqueezed(3);
    parts.slopes = for_all_queries(composer[spec.alibi_slopes]);
    parts.sinks = for_all_queries(composer[spec.sinks]);
    parts.key_scales = for_all_queries(by_query_head(composer[spec.k_descale], attention.heads));
    parts.value_scales = for_all_queries(by_query_head(composer[spec.v_descale], attention.heads));
    const Value k = composer[spec.k_cache], v = composer[spec.v_cache];
    if (pages || spec.cache_batch_idx) {
      const Pages cached(k, pages ? pages : contexts.row);
      parts.keys = cached.of(k);
      parts.values = cached.of(v);
    } else {
      parts.keys = slices_of(k.swapped(1, 2));
      parts.values = slices_of(v.swapped(1, 2));
    }
    attend(parts, variant == kCappedVariant);
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    const ops::Attention attention = attention_of(spec);
    const ops::AttentionArguments arguments = arguments_of(args, attention);
    device::check_rotary_positions(attention, arguments.all_cached);
    submit(choose_attention(arguments));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
