#pragma once

// GGUF's block formats. Vendors' compilers see this, so it is C++17, and the functions are static
// so that per-instruction-set code may use them. `Bytes` is a pointer to the first uint8 of a
// block, or anything that indexes like one. Numbers are little-endian, and `d` and `m` are float16.
//
//   format  values  bytes, in order                             value
//   q8_0    32      d, 32 signed codes                          d * code
//   q4_0    32      d, 16 of nibbles                            d * (code - 8)
//   q4_1    32      d, m, 16 of nibbles                         d * code + m
//   q5_0    32      d, 4 of fifth bits, 16 of nibbles           d * (code - 16)
//   q4_k    256     d, m, 12 of factors, 128 of nibbles         d * a * code - m * b
//   q5_k    256     the same, with 32 of fifth bits before      d * a * code - m * b
//                   the nibbles
//   q6_k    256     128 of nibbles, 64 of upper bit pairs,      d * a * (code - 32)
//                   16 signed factors, d
//
// The factors `a` and `b` have 6 bits and serve 32 values. In q6_k, `a` has 8 bits and serves 16.

#include <cstdint>

namespace hotops::ops {

enum class BlockFormat : uint8_t { kQ8_0, kQ4_0, kQ4_1, kQ5_0, kQ4_K, kQ5_K, kQ6_K };
constexpr int kBlockFormatCount = 7;

static constexpr int block_length(BlockFormat format) {
  return format < BlockFormat::kQ4_K ? 32 : 256;
}

static constexpr int block_bytes(BlockFormat format) {
  switch (format) {
    case BlockFormat::kQ8_0:
      return 34;
    case BlockFormat::kQ4_0:
      return 18;
    case BlockFormat::kQ4_1:
      return 20;
    case BlockFormat::kQ5_0:
      return 22;
    case BlockFormat::kQ4_K:
      return 144;
    case BlockFormat::kQ5_K:
      return 176;
    default:
      return 210;
  }
}

template <BlockFormat kFormat>
struct FormatTag {
  static constexpr BlockFormat value = kFormat;
};

// Calls `visit` with the format's tag.
template <class Visit>
static constexpr auto visit_format(BlockFormat format, Visit visit) {
  switch (format) {
    case BlockFormat::kQ8_0:
      return visit(FormatTag<BlockFormat::kQ8_0>{});
    case BlockFormat::kQ4_0:
      return visit(FormatTag<BlockFormat::kQ4_0>{});
    case BlockFormat::kQ4_1:
      return visit(FormatTag<BlockFormat::kQ4_1>{});
    case BlockFormat::kQ5_0:
      return visit(FormatTag<BlockFormat::kQ5_0>{});
    case BlockFormat::kQ4_K:
      return visit(FormatTag<BlockFormat::kQ4_K>{});
    case BlockFormat::kQ5_K:
      return visit(FormatTag<BlockFormat::kQ5_K>{});
    default:
      return visit(FormatTag<BlockFormat::kQ6_K>{});
  }
}

// The float16 whose low byte is `block[place]`.
template <class Bytes>
static constexpr float half_at(Bytes block, int place) {
  const int bits = block[place] | block[place + 1] << 8;
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction) *
               static_cast<float>(1u << exponent) * 0x1p-25f;
  if (exponent == 31) size = fraction == 0 ? __builtin_huge_valf() : __builtin_nanf("");
  return bits & 0x8000 ? -size : size;
}

// A value is `scale * code + offset`. The product is exact in float32, so fusing changes nothing.
struct Scaling {
  float scale;
  float offset;  // -0 where the format has none, which keeps the sign of a zero
};

// Of value `index` of a block. It is the same for each 16 values from a multiple of 16.
template <class Bytes>
static constexpr Scaling scaling_at(BlockFormat format, Bytes block, int index) {
  switch (format) {
    case BlockFormat::kQ4_1:
      return {half_at(block, 0), half_at(block, 2)};
    case BlockFormat::kQ4_K:
    case BlockFormat::kQ5_K: {
      // The last four pairs of factors keep their upper bits above the first four.
      const int place = 4 + index / 32 % 4;
      const int first = block[place], second = block[place + 4], shared = block[place + 8];
      const int a = index < 128 ? first & 63 : (shared & 15) | first >> 6 << 4;
      const int b = index < 128 ? second & 63 : shared >> 4 | second >> 6 << 4;
      return {half_at(block, 0) * static_cast<float>(a),
              -(half_at(block, 2) * static_cast<float>(b))};
    }
    case BlockFormat::kQ6_K:
      return {half_at(block, 208) * static_cast<int8_t>(block[192 + index / 16]), -0.0f};
    default:
      return {half_at(block, 0), -0.0f};
  }
}

// Of nibbles from `place` on, where each `run` bytes hold `run` values low and the next ones high.
template <class Bytes>
static constexpr int nibble_at(Bytes block, int place, int run, int index) {
  return block[place + index / (2 * run) * run + index % run] >> (index / run % 2 * 4) & 15;
}

// Of value `index` of a block, with the format's own 8, 16 or 32 taken off.
template <class Bytes>
static constexpr int code_at(BlockFormat format, Bytes block, int index) {
  switch (format) {
    case BlockFormat::kQ8_0:
      return static_cast<int8_t>(block[2 + index]);
    case BlockFormat::kQ4_0:
      return nibble_at(block, 2, 16, index) - 8;
    case BlockFormat::kQ4_1:
      return nibble_at(block, 4, 16, index);
    case BlockFormat::kQ5_0:
      return (nibble_at(block, 6, 16, index) | (block[2 + index / 8] >> index % 8 & 1) << 4) - 16;
    case BlockFormat::kQ4_K:
      return nibble_at(block, 16, 32, index);
    case BlockFormat::kQ5_K:
      return nibble_at(block, 48, 32, index) | (block[16 + index % 32] >> index / 32 & 1) << 4;
    default: {
      const int upper = block[128 + index / 128 * 32 + index % 32] >> (index / 32 % 4 * 2) & 3;
      return (nibble_at(block, 0, 64, index) | upper << 4) - 32;
    }
  }
}

template <class Bytes>
static constexpr float value_at(BlockFormat format, Bytes block, int index) {
  const Scaling scaling = scaling_at(format, block, index);
  return scaling.scale * static_cast<float>(code_at(format, block, index)) + scaling.offset;
}

// The rest is for writing q8_0 and q4_0. Each step rounds to float32, so none may be fused.

// `d`, before it is rounded to float16. `extreme` is the block's first NaN, or else the first of
// its values of the greatest magnitude.
static constexpr float scale_for(BlockFormat format, float extreme) {
  if (format == BlockFormat::kQ4_0) return extreme / -8.0f;
  return (extreme < 0 ? -extreme : extreme + 0.0f) / 127.0f;
}

static constexpr float inverse_of_scale(float scale) { return scale == 0 ? 0 : 1 / scale; }

// The bits to store, for `scaled = value * inverse_of_scale(scale)`.
static constexpr uint8_t bits_for(BlockFormat format, float scaled) {
  if (!(scaled > -128 && scaled < 128)) return 0;  // not finite
  if (format == BlockFormat::kQ4_0) {
    const int code = static_cast<int>(scaled + 8.5f);
    return static_cast<uint8_t>(code < 15 ? code : 15);
  }
  // Ties go away from zero.
  const int whole = static_cast<int>(scaled);
  return static_cast<uint8_t>(whole + static_cast<int>(2 * (scaled - static_cast<float>(whole))));
}

}  // namespace hotops::ops
