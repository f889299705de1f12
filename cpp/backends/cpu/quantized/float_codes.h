#pragma once

// Codes of float8_e4m3fn. They become floats, and meet a row that is not rounded.

#include "backends/cpu/quantized/dots.h"

namespace hotops::cpu::HOTOPS_ISA {

// It stands in for a dot product of `dots.h`. Its words hold the bits of floats.
struct FloatDot {
  static constexpr int kParts = 4;
  static constexpr bool kSumsInPairs = false;
  static constexpr uint32_t kFlipped = 0;
};

// Of a code whose bits go into a float16 as they are.
constexpr float kFloatCodeShrinkage = 256;

struct EvenThenOddElements {
  static constexpr int of(int lane, int lanes) { return lane * 2 % lanes + lane * 2 / lanes; }
};

// From a word of each column: the first two codes of each, and then the last two of each.
HOTOPS_INLINE U32 in_pairs(U32 codes) {
  return bits_as<U32>(shuffle<EvenThenOddElements>(bits_as<U16>(codes), bits_as<U16>(codes)));
}

// Four codes of each column, in the order 0, 2, 1, 3. A NaN reads as a number, so its scale must be
// made NaN. They go through memory, since Zen 3 is slow to take vectors apart in registers.
class FloatCodes {
 public:
  HOTOPS_INLINE void set(U32 pairs) {
    const U16 even = bits_as<U16>(bits_as<I16>(pairs << 8) >> 1) & 0xbf80;
    const U16 odd = bits_as<U16>(bits_as<I16>(pairs) >> 1) & 0xbf80;
    __builtin_memcpy(halves_, &even, sizeof even);
    __builtin_memcpy(halves_ + 2 * kLanes<float>, &odd, sizeof odd);
    asm volatile("" : "+m"(halves_));
  }
  HOTOPS_INLINE U32 operator[](int part) const {
    return bits_as<U32>(load(halves_ + part * kLanes<float>));
  }

 private:
  alignas(kVectorBytes) Half halves_[FloatDot::kParts * kLanes<float>];
};

}  // namespace hotops::cpu::HOTOPS_ISA
