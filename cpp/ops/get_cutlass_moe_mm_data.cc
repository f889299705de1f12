#include "ops/get_cutlass_moe_mm_data.h"

#include "ops/routing.h"

namespace hotops::ops {

void GetCutlassMoeMmData::check(const Spec& spec) {
  expect_within("num_experts", spec.num_experts, 0, INT32_MAX - 1);
  expect_within("n", spec.n, 0, INT32_MAX / (spec.is_gated ? 2 : 1));
  expect_within("k", spec.k, 0, INT32_MAX);
}

}  // namespace hotops::ops
