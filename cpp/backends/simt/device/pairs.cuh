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

// Subnormal numbers are kept.
template <class T>
__device__ __forceinline__ uint32_t fma_pairs(uint32_t a, uint32_t b, uint32_t c) {
#if HOTOPS_USES_SM80 && !defined(HOTOPS_EMULATED)
  return ptx::fma_pairs<T>(a, b, c);
#else
  return round_pair<T>(fmaf(low_of<T>(a), low_of<T>(b), low_of<T>(c)),
                       fmaf(high_of<T>(a), high_of<T>(b), high_of<T>(c)));
#endif
}

// For bfloat16, sm_80 has only the fused instruction.
template <class T>
__device__ __forceinline__ uint32_t multiply_pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kMinusZeros = 0x80008000;
  return fma_pairs<T>(a, b, kMinusZeros);
}

template <class T>
__device__ __forceinline__ uint32_t subtract_pairs(uint32_t a, uint32_t b) {
  constexpr uint32_t kMinusOnes = std::is_same_v<T, Half> ? 0xbc00bc00 : 0xbf80bf80;
  return fma_pairs<T>(b, kMinusOnes, a);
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
