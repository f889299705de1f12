#pragma once

// Conversions of the two 8-bit floats, on bits. Vendors' compilers see them, so they are C++17.
// They are static for the reason that core/dtype.h gives.
//
//         exponent  bias  largest  infinity  NaN
//   E4M3  4 bits    7     448      none      0x7f
//   E5M2  5 bits    15    57344    0x7c      0x7d to 0x7f

#include <cstdint>

#include "core/dtype.h"

namespace hotops {

// Every value of either is a float16.
static constexpr uint16_t half_bits_of(Float8E5M2 value) {
  return static_cast<uint16_t>(value.bits << 8);
}

static constexpr uint16_t half_bits_of(Float8E4M3 value) {
  const uint32_t size = value.bits & 0x7fu;
  const uint32_t half = size == 0x7f ? 0x7e00
                        : size >= 8  ? (size << 7) + (8 << 10)
                        : size >= 4  ? (size << 8) + (7 << 10)
                        : size >= 2  ? (size << 9) + (6 << 10)
                                     : size * (6 << 10);
  return static_cast<uint16_t>((value.bits & 0x80u) << 8 | half);
}

// A float32 in 8 bits, rounded to nearest even. `overflow` stands for any size past `largest`.
static constexpr uint8_t float8_bits_of(uint32_t float_bits, uint32_t fraction_bits,
                                        uint32_t largest, uint32_t overflow) {
  const uint32_t least_normal = 129 - (1u << (6 - fraction_bits));  // as float32's exponent field
  const uint32_t size = float_bits & 0x7fffffff, field = size >> 23;
  const uint32_t below = field < least_normal ? least_normal - field : 0;
  const uint32_t digits =
      below == 0 ? size - ((least_normal - 1) << 23) : (size & 0x7fffff) | 0x800000;
  const uint32_t dropped = 23 - fraction_bits + (below < 8 ? below : 8);
  const uint32_t rounded =
      (digits + (1u << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
  const uint32_t result = size > 0x7f800000 ? 0x7f : rounded > largest ? overflow : rounded;
  return static_cast<uint8_t>((float_bits >> 24 & 0x80) | result);
}

// What is too large, an infinity included, becomes the largest value if it `saturates`. Otherwise
// it is NaN in E4M3, and an infinity in E5M2. PyTorch's casts saturate in E4M3 alone.
static constexpr Float8E4M3 e4m3_of(uint32_t float_bits, bool saturates) {
  return {float8_bits_of(float_bits, 3, 0x7e, saturates ? 0x7e : 0x7f)};
}

static constexpr Float8E5M2 e5m2_of(uint32_t float_bits, bool saturates) {
  return {float8_bits_of(float_bits, 2, 0x7b, saturates ? 0x7b : 0x7c)};
}

}  // namespace hotops
