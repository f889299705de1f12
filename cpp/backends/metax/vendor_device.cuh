#pragma once

#include "vendor_runtime.h"

#include <common/maca_bfloat16.h>
#include <common/maca_fp16.h>

#include <cstdint>

#define HOTOPS_HAS_SHUFFLE 1
#define HOTOPS_HAS_TENSOR_CORES 0

namespace hotops::simt {

constexpr int kWarp = 64;

__device__ inline uint32_t shuffle_word(uint32_t word, int lane_bits) {
  return __shfl_xor_sync(~0ull, word, lane_bits);
}

__device__ inline uint16_t round_to_bfloat16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16(value));
}

}  // namespace hotops::simt
