#include "schemas/apply_logit_bias.h"
#include "backends/library/composition.h"
#include "backends/library/token_lists.h"

namespace hotops::library {
namespace {

using Op = ops::ApplyLogitBias;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    if (spec.token_ids.empty()) return;
    const Value logits = composer[spec.logits];
    const TokenLists lists(logits, composer[spec.token_ids], composer[spec.lengths],
                           composer[spec.indices]);
    const TokenLists::Runs runs = lists.runs_of(lists.tokens);
    const Value given = widened(lists.of_rows(composer[spec.bias].broadcast(spec.token_ids.shape)));
    const Value starts = arange(composer, given.shape[0]).unsqueezed(1) * given.shape[1];
    const Value sorted = gather(reshaped(given, {given.count()}), runs.order + starts);
    const Value x = widened(logits),
                bias = lists.spread(lists.only(runs.is_last, runs.tokens), sorted);
    assign(logits, select(equal(bias, 0), x, x + bias));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
