#include "schemas/fused_add_rms_norm.h"

#include "ops/checks.h"

namespace hotops::ops {

void FusedAddRmsNorm::check(const Spec& spec) {
  expect_float(spec.input);
  expect_dtype_of(spec.residual, spec.input);
  expect_float(spec.weight);
  expect_least_rank(spec.input, 1);
  expect_shape(spec.residual, spec.input.shape);
  expect_shape(spec.weight, spec.input.shape.last(1));
}

void FusedAddRmsNorm::check(const Spec&, const Numbers& numbers) {
  expect_not_negative("epsilon", numbers.epsilon);
}

}  // namespace hotops::ops
