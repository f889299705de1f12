#pragma once

#include <cstdint>

#include "emulator/bit_cast.h"

// float16 and bfloat16 as bits. Rounding is to nearest even, and a NaN loses its sign and payload.
namespace emulator {

constexpr uint16_t kNarrowNan = 0x7fff;

inline float widen_f16(uint16_t bits) { return bit_cast<_Float16>(bits); }
inline float widen_bf16(uint16_t bits) { return bit_cast<float>(uint32_t{bits} << 16); }

inline uint16_t round_to_f16(float x) {
  return x != x ? kNarrowNan : bit_cast<uint16_t>(static_cast<_Float16>(x));
}

inline uint16_t round_to_bf16(float x) {
  const auto bits = bit_cast<uint32_t>(x);
  return x != x ? kNarrowNan : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

}  // namespace emulator
