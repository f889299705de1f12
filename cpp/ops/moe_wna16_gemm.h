#pragma once

#include "schemas/moe_wna16_gemm.h"

namespace hotops::ops {

// The most of `sorted_token_ids` that has an expert in `expert_ids`.
inline int64_t longest_list(const MoeWna16Gemm::Spec& spec) {
  const int64_t length = spec.sorted_token_ids.shape[0], blocks = spec.expert_ids.shape[0];
  return blocks >= ceil_div(length, spec.block_size_m) ? length : blocks * spec.block_size_m;
}

}  // namespace hotops::ops
