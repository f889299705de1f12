#pragma once

// A vendor's header defines EMULATED_BF16 and EMULATED_BF16_PAIR, the names of its types.

#include "emulator/narrow_floats.h"

struct EMULATED_BF16 {
  uint16_t emulated_bits;
};

struct alignas(4) EMULATED_BF16_PAIR {
  EMULATED_BF16 x, y;
};

inline EMULATED_BF16 __ushort_as_bfloat16(unsigned short bits) { return {bits}; }
inline unsigned short __bfloat16_as_ushort(EMULATED_BF16 x) { return x.emulated_bits; }
inline float __bfloat162float(EMULATED_BF16 x) { return emulator::widen_bf16(x.emulated_bits); }
inline EMULATED_BF16 __float2bfloat16_rn(float x) { return {emulator::round_to_bf16(x)}; }
inline EMULATED_BF16 __float2bfloat16(float x) { return __float2bfloat16_rn(x); }
inline EMULATED_BF16_PAIR __floats2bfloat162_rn(float x, float y) {
  return {__float2bfloat16(x), __float2bfloat16(y)};
}
