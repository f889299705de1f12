#pragma once

#include "emulator/narrow_floats.h"
#include "emulator/vectors.h"

// It has no arithmetic and no implicit conversion, since the vendors' differ.
struct __half {
  uint16_t emulated_bits;
};

struct alignas(4) __half2 {
  __half x, y;
};

using half = __half;

inline __half __ushort_as_half(unsigned short bits) { return {bits}; }
inline unsigned short __half_as_ushort(__half x) { return x.emulated_bits; }
inline float __half2float(__half x) { return emulator::widen_f16(x.emulated_bits); }
inline __half __float2half_rn(float x) { return {emulator::round_to_f16(x)}; }
inline __half __float2half(float x) { return __float2half_rn(x); }
inline float2 __half22float2(__half2 pair) { return {__half2float(pair.x), __half2float(pair.y)}; }
inline __half2 __floats2half2_rn(float x, float y) { return {__float2half(x), __float2half(y)}; }
