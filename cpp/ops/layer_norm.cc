#include "schemas/layer_norm.h"

#include "ops/checks.h"

namespace hotops::ops {

void LayerNorm::check(const Spec& spec) {
  const Shape& row = spec.normalized_shape;
  if (row.rank() == 0 || row.rank() > spec.input.rank() ||
      spec.input.shape.last(row.rank()) != row) {
    fail(ErrorKind::kValue, "'normalized_shape' is ", row,
         ", expected the last axes of 'input' of shape ", spec.input.shape);
  }
  for (const Operand* affine : {&spec.weight, &spec.bias}) {
    expect_float(*affine);
    expect_shape(*affine, row);
  }
  expect_float(spec.input);
}

void LayerNorm::check(const Spec&, const Numbers& numbers) {
  expect_not_negative("eps", numbers.eps);
}

}  // namespace hotops::ops
