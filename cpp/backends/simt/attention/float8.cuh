#pragma once

// Widens the elements of a float8 cache, exactly.

#include "backends/simt/device/pairs.cuh"

// CUDA 12.0 has the instruction only for sm_90.
#if HOTOPS_USES_SM80 && defined(__CUDA_ARCH__) && \
    __CUDA_ARCH__ >= (CUDART_VERSION >= 12010 ? 890 : 900)
#define HOTOPS_CONVERTS_E4M3 1
#else
#define HOTOPS_CONVERTS_E4M3 0
#endif

namespace hotops::simt::attention {

// What widened elements are still to be multiplied by. Moving bits leaves E4M3 with the exponent
// bias of float16.
__device__ __forceinline__ float shortfall_of(DType dtype) {
  return dtype == DType::kFloat8E4M3 && !HOTOPS_CONVERTS_E4M3 ? 256 : 1;
}

// The float16 pair of bytes 2 * `half` and the next.
template <bool kIsE4M3>
__device__ __forceinline__ uint32_t widen_pair(uint32_t bytes, int half) {
#if HOTOPS_CONVERTS_E4M3
  if constexpr (kIsE4M3) return ptx::widen_e4m3_pair(bytes >> 16 * half);
#endif
  const uint32_t two = bytes >> 16 * half;
  const uint32_t pair = HOTOPS_USES_SM80 ? pick_bytes(bytes, 0, half == 0 ? 0x1404 : 0x3424)
                                         : (two & 0xff) << 8 | (two & 0xff00) << 16;
  if (!kIsE4M3) return pair;
  const uint32_t sizes = pair >> 1 & 0x3f803f80;
  const uint32_t carries = (sizes + 0x00800080) & 0x40004000;  // only out of NaN
  return (pair & 0x80008000) | sizes | carries;
}

// Eight elements, as float16.
__device__ __forceinline__ Pack<uint32_t> widen(const Pack<uint32_t, 2>& bytes, DType dtype) {
  Pack<uint32_t> pairs;
  if (dtype == DType::kFloat8E4M3) {
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs.items[i] = widen_pair<true>(bytes.items[i / 2], i % 2);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs.items[i] = widen_pair<false>(bytes.items[i / 2], i % 2);
  }
  return pairs;
}

}  // namespace hotops::simt::attention
