#include "schemas/moe_sum.h"

#include "ops/checks.h"

namespace hotops::ops {

void MoeSum::check(const Spec& spec) {
  expect_float(spec.input);
  expect_rank(spec.input, 3);
  produce(spec.out, spec.input.dtype, spec.input.shape.without(1));
}

}  // namespace hotops::ops
