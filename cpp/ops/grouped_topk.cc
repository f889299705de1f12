#include "schemas/grouped_topk.h"

#include "ops/routing.h"

namespace hotops::ops {

void GroupedTopk::check(const Spec& spec) {
  const int64_t experts = spec.scores.shape[1], groups = spec.num_expert_group;
  if (groups < 1 || experts % groups != 0 || experts / groups < 2) {
    fail(ErrorKind::kValue, "'num_expert_group' is ", groups, ", expected one that divides the ",
         experts, " experts of 'scores' into groups of at least 2");
  }
  expect_within("topk_group", spec.topk_group, 1, groups);
  expect_within("topk", spec.topk, 0, experts / groups * spec.topk_group);
  expect_within("scoring_func", spec.scoring_func, 0, 1);
}

}  // namespace hotops::ops
