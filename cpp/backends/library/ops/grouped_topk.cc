#include "schemas/grouped_topk.h"

#include "backends/library/composition.h"
#include "backends/library/ranking.h"
#include "backends/library/routing.h"
#include "backends/library/tables.h"

namespace hotops::library {
namespace {

using Op = ops::GroupedTopk;

// The experts of each token's best groups, in ascending order.
Value candidates_of(const Value& merits, int64_t groups, int64_t used) {
  const int64_t tokens = merits.shape[0], size = merits.shape[1] / groups;
  const Value grouped = reshaped(merits, {tokens * groups, size});
  const Value sums = reshaped(row_sum(Ranking(grouped, true).pick(grouped, 2)), {tokens, groups});
  const Value best = Ranking(sums, true).columns(used);
  const Value firsts = Ranking(best, false).pick(best, used) * size;
  return reshaped(firsts.unsqueezed(2) + arange(*merits.composer, size), {tokens, used * size});
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    Value scores = widened(composer[spec.scores]);
    if (spec.scoring_func == 1) scores = map(DType::kFloat32, Primitive::kSigmoid, {scores});
    const Value merits = scores + composer[spec.bias];
    const Value candidates = candidates_of(merits, spec.num_expert_group, spec.topk_group);
    const Value places =
        candidates + arange(composer, scores.shape[0]).unsqueezed(1) * scores.shape[1];
    const auto of_candidates = [&](const Value& x) {
      return gather(reshaped(x, {x.count()}), places);
    };
    const Ranking ranking(of_candidates(merits), true);
    const Value weights = ranking.pick(of_candidates(scores), spec.topk);
    assign(composer[spec.topk_indices], ranking.pick(candidates, spec.topk));
    assign(composer[spec.topk_values],
           (spec.renormalize ? renormalized(weights) : weights) * Scalar::of_run(0));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
