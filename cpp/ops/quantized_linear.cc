#include "schemas/quantized_linear.h"

#include "ops/block_checks.h"
#include "ops/checks.h"
#include "ops/make_product.h"

namespace hotops::ops {

void QuantizedLinear::check(const Spec& spec) {
  if (spec.bias.dtype != DType::kFloat32) expect_dtype_of(spec.bias, spec.input);
  expect_blocks_for(spec.blocks, spec.format, spec.input);
  expect_bias_for(spec.bias, spec.input, spec.blocks);
  expect_shape(spec.residual, shape_of_out(spec));
}

// Here `b` is the uint8 blocks: its row stride parts their bytes, and its column stride their rows.
Product product_of(const QuantizedLinear::Spec& spec) {
  return make_linear_product(spec.input, spec.blocks, spec.bias, Epilogue(spec));
}

}  // namespace hotops::ops
