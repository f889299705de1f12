#pragma once

#define HOTOPS_VECTOR_BYTES 16
#include "backends/cpu/simd/types.h"

namespace hotops::cpu::baseline {

constexpr int kVectorRegisters = 16;

// Rounds twice: not every machine has a fused instruction.
HOTOPS_INLINE F32 fma(F32 a, F32 b, F32 c) { return a * b + c; }
HOTOPS_INLINE F64 fma(F64 a, F64 b, F64 c) { return a * b + c; }
HOTOPS_INLINE bool any(I32 mask) {
  const auto halves = bits_as<Vec<uint64_t>>(mask);
  return (halves[0] | halves[1]) != 0;
}

using Halves = VectorOf<uint16_t, 8>::Type;

HOTOPS_INLINE U32 load_halves(const void* from) {
  Halves bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return __builtin_convertvector(bits, U32);
}
HOTOPS_INLINE void store_halves(void* to, U32 lanes) {
  const Halves bits = __builtin_convertvector(lanes, Halves);
  __builtin_memcpy(to, &bits, sizeof bits);
}

HOTOPS_INLINE F32 load(const BFloat16* from) { return bits_as<F32>(load_halves(from) << 16); }
HOTOPS_INLINE void store(BFloat16* to, F32 value) {
  store_halves(to, round_to_bfloat16(value) >> 16);
}

constexpr uint32_t kHalfToFloatBias = (127 - 15) << 23;

HOTOPS_INLINE F32 load(const Half* from) {
  const U32 bits = load_halves(from);
  const I32 size = bits_as<I32>(bits & 0x7fff);
  const U32 normal = (bits_as<U32>(size) << 13) + kHalfToFloatBias;
  const U32 subnormal = bits_as<U32>(__builtin_convertvector(size, F32) * 0x1p-24f);
  const U32 wide = size < 0x400 ? subnormal : size < 0x7c00 ? normal : normal + kHalfToFloatBias;
  return bits_as<F32>(wide | (bits & 0x8000) << 16);
}

HOTOPS_INLINE void store(Half* to, F32 value) {
  const U32 bits = bits_as<U32>(value) & 0x7fffffff;
  const F32 size = bits_as<F32>(bits);
  const U32 normal = (bits - kHalfToFloatBias + 0xfff + ((bits >> 13) & 1)) >> 13;
  // Adding a half leaves the multiples of 2^-24 in the low bits, rounded by the hardware.
  const U32 subnormal = bits_as<U32>(size + 0.5f) - bits_as<uint32_t>(0.5f);
  const U32 beyond = size == size ? splat(0x7c00u) : splat(0x7e00u);
  const U32 narrow = size < 0x1p-14f ? subnormal : size < 65520.0f ? normal : beyond;
  store_halves(to, narrow | ((bits_as<U32>(value) >> 16) & 0x8000));
}

}  // namespace hotops::cpu::baseline
