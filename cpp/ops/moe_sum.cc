#include "schemas/moe_sum.h"

#include "ops/checks.h"

namespace hotops::ops {

void MoeSum::check(const Spec& spec) {
  expect_float(spec.input);
  expect_rank(spec.input, 3);
}

}  // namespace hotops::ops
