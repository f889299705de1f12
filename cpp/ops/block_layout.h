#pragma once

// What codegen/block_formats.py says of a format. Kernels read blocks by this alone, and assert
// that they know each of its parts. Vendors' compilers see it, so it is C++17.

#include <cstdint>

namespace hotops::ops {

// Items of `bits` from byte `at` on, each for `serves` values. A part that a format lacks has no
// bits. Of codes, each `run` bytes hold `run` items in their lowest bits, the next ones above them,
// and so on.
struct BlockPart {
  int at, bits, serves, run;
};

// A value is `d * (code - zero) + m`, where a code is its `high` bits above its `low` ones, and is
// signed if it is a byte. Numbers are little-endian. Factors change that:
//
//   bits  an item is             a value is
//   8     a signed `a`           d * a * (code - zero)
//   12    `a` and `b` of 6 bits  d * a * (code - zero) - m * b
struct BlockLayout {
  int length, bytes, zero;
  BlockPart scale, offset;  // `d` and `m`, in float16
  BlockPart factors, low, high;
};

constexpr int kSignedFactorBits = 8, kFactorPairBits = 12;

enum class BlockFormat : uint8_t;

template <BlockFormat kFormat>
struct FormatTag {
  static constexpr BlockFormat value = kFormat;
};

}  // namespace hotops::ops
