#include "schemas/causal_softmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void CausalSoftmax::check(const Spec& spec) {
  expect_least_rank(spec.input, 2);
  expect_float(spec.input);
}

}  // namespace hotops::ops
