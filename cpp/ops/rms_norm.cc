#include "schemas/rms_norm.h"

#include "ops/checks.h"

namespace hotops::ops {

void RmsNorm::check(const Spec& spec) {
  expect_float(spec.weight);
  expect_least_rank(spec.input, 1);
  expect_shape(spec.weight, spec.input.shape.last(1));
  expect_float(spec.input);
}

void RmsNorm::check(const Spec&, const Numbers& numbers) {
  expect_not_negative("eps", numbers.eps);
}

}  // namespace hotops::ops
