#pragma once

#include "vendor_runtime.h"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>

// CUDA's 32-bit shuffle mask names only half of a warp here.
#define HOTOPS_HAS_SHUFFLE 0
#define HOTOPS_HAS_TENSOR_CORES 0

namespace hotops::simt {

constexpr int kWarp = 64;

__device__ inline uint16_t round_to_bfloat16(float value) {
  return __bfloat16_as_ushort(__float2bfloat16(value));
}

}  // namespace hotops::simt
