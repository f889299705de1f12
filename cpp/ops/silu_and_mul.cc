#include "schemas/silu_and_mul.h"

#include "ops/checks.h"

namespace hotops::ops {

void SiluAndMul::check(const Spec& spec) {
  expect_float(spec.input);
  expect_least_rank(spec.input, 1);
  Shape shape = spec.input.shape;
  if (shape[-1] % 2 != 0) {
    fail(ErrorKind::kValue, "'input' has shape ", shape, ", expected a last axis of even length");
  }
  shape[-1] /= 2;
  produce(spec.out, spec.input.dtype, shape);
}

}  // namespace hotops::ops
