#include "ops/apply_penalties.h"

#include "backends/library/composition.h"
#include "backends/library/token_lists.h"

namespace hotops::library {
namespace {

using Op = ops::ApplyPenalties;

// Vendors' scatters cannot add, so a count is the length of a run of equal tokens.
Value counts_of(const TokenLists& lists, const Value& tokens) {
  const TokenLists::Runs runs = lists.runs_of(tokens);
  return lists.spread(lists.only(runs.is_last, runs.tokens), lists.places + 1) -
         lists.spread(lists.only(runs.is_first, runs.tokens), lists.places);
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    if (spec.token_ids.empty()) return;
    const Value logits = composer[spec.logits];
    const TokenLists lists(logits, composer[spec.token_ids], composer[spec.lengths],
                           composer[spec.indices]);
    const auto penalty = [&](const Operand& given, int number) {
      return given ? widened(lists.column(composer[given]))
                   : composer.constant(DType::kFloat32, Scalar::of_run(number));
    };
    const Value output =
        spec.prompt_lengths
            ? select(lists.is_within(composer[spec.prompt_lengths]), logits.shape[1], lists.tokens)
            : lists.tokens;
    const Value counts = counts_of(lists, output);
    const Value is_held = 0 < lists.spread(lists.tokens, composer.constant(DType::kInt32, 1));
    const Value x = widened(logits), repetition = penalty(spec.repetition_penalty, 0);
    const Value scaled = select(is_held, select(0 < x, x / repetition, x * repetition), x);
    const Value loss =
        widened(counts) * penalty(spec.frequency_penalty, 1) + penalty(spec.presence_penalty, 2);
    assign(logits, select(0 < counts, scaled - loss, scaled));
  }

  static void run(const Op::Spec&, const Op::Args& args, const Submit& submit) {
    const auto [repetition, frequency, presence] =
        ops::Penalties::of(args.repetition_penalty.number, args.frequency_penalty.number,
                           args.presence_penalty.number);
    submit({.numbers = {repetition, frequency, presence}});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
