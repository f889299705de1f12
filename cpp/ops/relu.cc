#include "schemas/relu.h"

#include "ops/checks.h"

namespace hotops::ops {

void Relu::check(const Spec& spec) {
  expect_float_or_integer(spec.input);
  produce(spec.out, spec.input.dtype, spec.input.shape);
}

}  // namespace hotops::ops
