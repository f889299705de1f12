#include "schemas/moe_unpermute.h"

#include "ops/checks.h"

namespace hotops::ops {

void MoeUnpermute::check(const Spec& spec) {
  expect_float(spec.input);
  expect_rank(spec.input, 2);
  expect_index(spec.rows);
  expect_rank(spec.rows, 2);
  expect_float(spec.topk_weights);
  expect_shape(spec.topk_weights, spec.rows.shape);
}

}  // namespace hotops::ops
