#include "schemas/flash_attn_varlen_func.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/attention.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"

namespace hotops::library {
namespace {

using Op = ops::FlashAttnVarlenFunc;

// For each query token, as [tokens].
struct Owners {
  Owners(Composer& composer, const Op::Spec& spec, const ops::Attention& attention) {
    const int64_t sequences = attention.sequences;
    const Value token = arange(composer, attention.queries);
    const Value query_starts = narrowed(composer[spec.cu_seqlens_q]);
    const Value key_starts = narrowed(composer[spec.cu_seqlens_k]);
    const Value has_begun = query_starts <= token.unsqueezed(1);
    const Value latest = row_max(select(has_begun, arange(composer, sequences + 1), -1));
    const Index owner = Index::into(sequences, latest.at(1, 0));
    const auto entry = [&](const Value& starts, int64_t ahead) {
      return gather(starts.sliced(0, ahead, sequences), owner.safe);
    };
    const Value first = entry(key_starts, 0), next = entry(key_starts, 1);
    const Value fits = (spec.block_table ? next - first : next) <= attention.slots;
    const Value has_keys = owner.is_valid & (0 <= first) & (first <= next) & fits;
    has_owner = owner.is_valid;
    sequence = owner.safe;
    first_key = select(has_keys, first, 0);
    keys = select(has_keys, next - first, 0);
    from_end = entry(query_starts, 1) - token;
    const Value zero = composer.constant(DType::kFloat32, 0);
    if_blind = select(has_keys, zero, select(owner.is_valid, NAN, zero));
  }

  Value has_owner, sequence, first_key, keys, if_blind;
  Value from_end;  // 1 for the last query of a sequence
};

// With [1, heads, tokens, size] as [tokens, heads, 1, size].
void make_each_token_an_entry(AttentionParts& parts) {
  for (Value* x : {&parts.query, &parts.out, &parts.log_sum_exp, &parts.slopes, &parts.sinks,
                   &parts.key_scales, &parts.value_scales}) {
    if (*x) *x = x->swapped(0, 2);
  }
  for (Value* x :
       {&parts.sight.first, &parts.sight.last, &parts.sight.position, &parts.sight.if_blind}) {
    *x = x->unsqueezed(1);
  }
}

// Whether copying a sequence's keys for each query moves less than scoring every sequence's does.
bool gathers_for_each_query(const ops::Attention& attention) {
  return attention.queries <= 2 * attention.sequences ||
         attention.sequences * attention.heads_per_key > attention.key_size;
}

// The lengths are not known here, so a query is scored against the keys of all sequences and sees
// its own, unless it gathers its own pages.
struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec, int variant) {
    const ops::Attention attention = attention_of(spec);
    const auto by_head = [](const Value& x) { return x.swapped(0, 1).unsqueezed(0); };
    const Value k = composer[spec.k], v = composer[spec.v], table = composer[spec.block_table];
    AttentionParts parts{.query = by_head(composer[spec.q]), .out = by_head(composer[spec.out])};
    if (spec.softmax_lse)
      parts.log_sum_exp = composer[spec.softmax_lse].unsqueezed(0).unsqueezed(3);
    if (attention.sequences == 0 || attention.queries == 0) return attend(parts, false);
    expect_short_enough(attention.queries, attention.slots);
    const Owners owners(composer, spec, attention);
    if (spec.sinks) {
      const Value sinks = widened(composer[spec.sinks]);
      parts.sinks = by_head(select(owners.has_owner.unsqueezed(1), sinks, -INFINITY).unsqueezed(2));
    }
    if (attention.slots == 0) return attend(parts, false);

    const bool are_apart = table && gathers_for_each_query(attention);
    const int64_t shares = table && !are_apart ? attention.sequences : 1;
    expect_short_enough(shares, attention.slots * shares);
    parts.slots = attention.slots * shares;
    const Value begin =
        table ? owners.sequence * (are_apart ? 0 : attention.slots) : owners.first_key;
    const Value end = begin + owners.keys;
    parts.sight = Sight::through(attention, begin, end, end - owners.from_end);
    parts.sight.if_blind = owners.if_blind;
    // From [heads] or [batch or 1, heads].
    const auto by_owner = [&](Value x) {
      if (!x) return x;
      if (x.rank() == 1) x = x.unsqueezed(0);
      return by_head((x.shape[0] == 1 ? x : gather(x, owners.sequence)).unsqueezed(2));
    };
    parts.slopes = by_owner(composer[spec.alibi_slopes]);
    parts.key_scales = by_owner(by_query_head(composer[spec.k_descale], attention.heads));
    parts.value_scales = by_owner(by_query_head(composer[spec.v_descale], attention.heads));
    if (table) {
      const Value pages = narrowed(table);
      const Pages cached(
          k, are_apart ? gather(pages, owners.sequence) : reshaped(pages, {1, pages.count()}));
      parts.keys = cached.of(k);
      parts.values = cached.of(v);
    } else {
      parts.keys = slices_of(by_head(k));
      parts.values = slices_of(by_head(v));
    }
    if (are_apart) make_each_token_an_entry(parts);
    attend(parts, variant == kCappedVariant);
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    submit(choose_attention(arguments_of(args, attention_of(spec))));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
