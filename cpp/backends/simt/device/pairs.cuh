#pragma once

// Two 16-bit floats of type T in a word, the first in its low half.

#include "backends/simt/device/instructions.cuh"

namespace hotops::simt {

template <class T>
__device__ __forceinline__ float low_of(uint32_t pair) {
  return to_float(T{static_cast<uint16_t>(pair)});
}

template <class T>
__device__ __forceinline__ float high_of(uint32_t pair) {
  return to_float(T{static_cast<uint16_t>(pair >> 16)});
}

template <class T>
__device__ __forceinline__ uint32_t round_pair(float low, float high) {
#if HOTOPS_USES_SM80
  return ptx::round_pair<T>(low, high);
#else
  return from_float<T>(low).bits | uint32_t{from_float<T>(high).bits} << 16;
#endif
}

// Byte i of the result is the byte of `low` (0 to 3) or `high` (4 to 7) that nibble i names.
__device__ __forceinline__ uint32_t pick_bytes(uint32_t low, uint32_t high, uint32_t selectors) {
#if HOTOPS_USES_SM80 && !defined(HOTOPS_EMULATED)
  return __byte_perm(low, high, selectors);
#else
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t picked = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) picked |= (bytes >> (selectors >> 4 * i & 7) * 8 & 0xff) << 8 * i;
  return picked;
#endif
}

}  // namespace hotops::simt
