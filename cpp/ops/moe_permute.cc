#include "schemas/moe_permute.h"

#include "ops/checks.h"

namespace hotops::ops {

void MoePermute::check(const Spec& spec) {
  expect_length(spec.topk_indices, 0, spec.input.shape[0], spec.input);
  if (spec.experts < 0 || spec.experts >= INT32_MAX) {
    fail(ErrorKind::kValue, "'experts' is ", spec.experts, ", expected 0 to ", INT32_MAX - 1);
  }
}

}  // namespace hotops::ops
