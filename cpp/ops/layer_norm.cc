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
  expect_shape(spec.weight, row);
  expect_shape(spec.bias, row);
}

}  // namespace hotops::ops
