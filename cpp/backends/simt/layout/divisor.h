#pragma once

#include <cstdint>

namespace hotops::simt {

// Divides by a multiplication and a shift, since a device takes a hundred instructions to divide.
// One form serves every size, so the largest tensors run the same code as the smallest.
struct Divisor {
  // `value` is positive. Only for the host.
  static Divisor of(int64_t value);

  // `dividend` is not negative.
  constexpr int64_t quotient(int64_t dividend) const {
    const auto n = static_cast<uint64_t>(dividend);
    return static_cast<int64_t>((high_product(n, multiplier) + n) >> shift);
  }

  int64_t value;
  uint64_t multiplier;  // 2^(64 + shift) / value rounded up, less its top bit
  int shift;

  // `a` times `b` / 2^64, rounded down.
  static constexpr uint64_t high_product(uint64_t a, uint64_t b) {
    constexpr uint64_t kLow = 0xffffffff;
    const uint64_t middle = (a >> 32) * (b & kLow) + ((a & kLow) * (b & kLow) >> 32);
    const uint64_t other_middle = (a & kLow) * (b >> 32) + (middle & kLow);
    return (a >> 32) * (b >> 32) + (middle >> 32) + (other_middle >> 32);
  }
};

}  // namespace hotops::simt
