#include "schemas/linear.h"

#include "ops/checks.h"
#include "ops/make_product.h"

namespace hotops::ops {

void Linear::check(const Spec& spec) {
  expect_weight_for(spec.weight, spec.input);
  if (spec.bias.dtype != spec.weight.dtype) expect_dtype_of(spec.bias, spec.input);
  expect_least_rank(spec.input, 1);
  expect_rank(spec.weight, 2);
  expect_length(spec.weight, 1, spec.input.shape[-1], spec.input);
  expect_bias_for(spec.bias, spec.input, spec.weight);
  expect_shape(spec.residual, shape_of_out(spec));
}

Product product_of(const Linear::Spec& spec) {
  return make_linear_product(spec.input, spec.weight, spec.bias, Epilogue(spec));
}

}  // namespace hotops::ops
