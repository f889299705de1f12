#pragma once

// What codegen/block_formats.py says of a format. Kernels read blocks by this alone, and assert
// that they know each of its parts. Vendors' compilers see it, so it is C++17.

#include <cstdint>

namespace hotops::ops {

// Items of `bits` from byte `at` on, each for `serves` values. A part that a format lacks has no
// bits. Of items up to a byte, each `run` bytes hold `run` in their lowest bits, the next ones
// above them, and so on.
struct BlockPart {
  int at, bits, serves, run;
};

// What an item of `factors` is.
enum class FactorKind : uint8_t {
  kNone,
  kSigned,       // `a`, a signed byte
  kSplit,        // the low 4 bits of `a + 32`, whose upper 2 are in `high_factors`
  kNibblePairs,  // `a` below `b`
  kPairs,        // `a` and `b` of 6 bits
};

// What a code, which is its `high` bits above its `low` ones, stands for.
enum class CodeKind : uint8_t {
  kInteger,  // itself, signed if it is a byte, less `zero` and the block's `zero_point`
  kListed,   // its item of `table`
  kFloat8,   // a float8_e4m3fn
};

// With `q` for what its code stands for, a value is
//
//   without factors    d * q + m
//   with `a`           d * a * q
//   with `a` and `b`   d * a * q - m * b
//
// Numbers are little-endian.
struct BlockLayout {
  int length, bytes, zero;
  BlockPart scale;               // `d`: a float32, a float16, or a byte `e` for 2^(e - 128)
  BlockPart offset, zero_point;  // both float16, and no format has both. `m` is the offset
  BlockPart factors, high_factors, low, high;
  FactorKind factor_kind;
  CodeKind code_kind;
  int8_t table[16];
};

enum class BlockFormat : uint8_t;

template <BlockFormat kFormat>
struct FormatTag {
  static constexpr BlockFormat value = kFormat;
};

}  // namespace hotops::ops
