#pragma once

#include "vendor_runtime.h"

#include <musa_fp16.h>

#include <cstdint>

// Up to mp_22 a warp has 128 threads, and plain shuffles do not span it.
#if defined(__MUSA_ARCH__) && __MUSA_ARCH__ <= 220
#define HOTOPS_HAS_SHUFFLE 0
#else
#define HOTOPS_HAS_SHUFFLE 1
#endif
#define HOTOPS_HAS_TENSOR_CORES 0

namespace hotops::simt {

constexpr int kWarp = HOTOPS_HAS_SHUFFLE ? 32 : 128;

#if HOTOPS_HAS_SHUFFLE
__device__ inline uint32_t shuffle_word(uint32_t word, int lane_bits) {
  return __shfl_xor_sync(0xffffffffu, word, lane_bits);
}
#endif

// By hand, since mp_21 has no bfloat16.
__device__ inline uint16_t round_to_bfloat16(float value) {
  const uint32_t bits = __float_as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace hotops::simt
