#pragma once

// Narrows keys and values as ops/cache_rounding.h says. Only float8 takes the scale.

#include "backends/simt/device/elements.cuh"
#include "ops/cache_rounding.h"

namespace hotops::simt {

__device__ inline uint16_t cached_16_bits(DType dtype, float value) {
  if (!(fabsf(value) < ops::cache_overflow(dtype))) return 0x7fff;  // NaN in both
  return dtype == DType::kFloat16 ? from_float<Half>(value).bits : from_float<BFloat16>(value).bits;
}

__device__ inline uint8_t cached_8_bits(DType dtype, float value, float scale) {
  return ops::cached_float8(dtype, __float_as_uint(value / scale));
}

__device__ inline void store_cached(void* cache, DType dtype, int64_t index, float value,
                                    float scale = 1) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(cache)[index] = value;
  } else if (is_float8(dtype)) {
    static_cast<uint8_t*>(cache)[index] = cached_8_bits(dtype, value, scale);
  } else {
    static_cast<uint16_t*>(cache)[index] = cached_16_bits(dtype, value);
  }
}

}  // namespace hotops::simt
