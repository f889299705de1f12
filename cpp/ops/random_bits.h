#pragma once

// The random numbers of a draw, on every back end. Vendors' compilers see it, so it is C++17.

#include <cstdint>

namespace hotops::ops {

// SplitMix64, started from a hash of the draw's three numbers.
class RandomBits {
 public:
  constexpr RandomBits(uint64_t seed, uint64_t offset, uint64_t place)
      : state_(mix(mix(mix(seed) ^ offset) ^ place)) {}

  // A uniform number from 0 to 1, in units of 2^-64, that a double holds exactly.
  constexpr uint64_t next() { return mix(state_ += kIncrement) >> 11 << 11; }

 private:
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static constexpr uint64_t mix(uint64_t bits) {
    bits += kIncrement;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

}  // namespace hotops::ops
