#pragma once

#include <arm_neon.h>

#define HOTOPS_HAS_NEON 1
#define HOTOPS_VECTOR_BYTES 16
#include "backends/cpu/simd/types.h"

namespace hotops::cpu::neon {

constexpr int kVectorRegisters = 32;

HOTOPS_INLINE F32 fma(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
HOTOPS_INLINE F64 fma(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }
HOTOPS_INLINE bool any(I32 mask) { return vmaxvq_u32(bits_as<uint32x4_t>(mask)) != 0; }

HOTOPS_INLINE uint16x4_t load_halves(const void* from) {
  uint16x4_t bits;
  __builtin_memcpy(&bits, from, sizeof bits);
  return bits;
}
HOTOPS_INLINE void store_halves(void* to, uint16x4_t bits) {
  __builtin_memcpy(to, &bits, sizeof bits);
}

HOTOPS_INLINE F32 load(const Half* from) {
  return vcvt_f32_f16(vreinterpret_f16_u16(load_halves(from)));
}
HOTOPS_INLINE F32 load(const BFloat16* from) {
  return bits_as<F32>(vshll_n_u16(load_halves(from), 16));
}
HOTOPS_INLINE void store(Half* to, F32 value) {
  store_halves(to, vreinterpret_u16_f16(vcvt_f16_f32(value)));
}
HOTOPS_INLINE void store(BFloat16* to, F32 value) {
  store_halves(to, vshrn_n_u32(round_to_bfloat16(value), 16));
}

}  // namespace hotops::cpu::neon
