#include "ops/grouped_linear.h"

#include "ops/block_checks.h"
#include "ops/checks.h"
#include "ops/make_product.h"

namespace hotops::ops {

void GroupedLinear::check(const Spec& spec) {
  if (has_blocks(spec)) {
    expect_blocks_for(spec.weights, spec.format, spec.input);
  } else {
    if (spec.weights.dtype == DType::kUInt8) {
      fail(ErrorKind::kType,
           "'weights' has dtype uint8, expected a float, or a 'format' of blocks");
    }
    expect_weight_for(spec.weights, spec.input);
    expect_length(spec.weights, 2, spec.input.shape[1], spec.input);
  }
  if (spec.bias.dtype != (has_blocks(spec) ? DType::kFloat32 : spec.weights.dtype)) {
    expect_dtype_of(spec.bias, spec.input);
  }
  if (spec.offsets.shape[0] - 1 != spec.weights.shape[0]) {
    refuse_shape(spec.offsets, "one more than the ", spec.weights.shape[0],
                 " experts of 'weights'");
  }
}

Product product_of(const GroupedLinear::Spec& spec) {
  Operand bias = spec.bias;
  if (bias) bias.strides[0] = 0;
  return make_linear_product(spec.input, spec.weights, bias, Epilogue(spec));
}

}  // namespace hotops::ops
