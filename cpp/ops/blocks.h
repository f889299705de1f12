#pragma once

// The values of blocks, one at a time. Vendors' compilers see this, so it is C++17, and the
// functions are static so that per-instruction-set code may use them.

#include "block_formats.h"
#include "ops/float8.h"

namespace hotops::ops {

static constexpr int block_length(BlockFormat format) { return layout_of(format).length; }
static constexpr int block_bytes(BlockFormat format) { return layout_of(format).bytes; }

static constexpr float half_value(int bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  float size = static_cast<float>(exponent == 0 ? 2 * fraction : 1024 + fraction) *
               static_cast<float>(1u << exponent) * 0x1p-25f;
  if (exponent == 31) size = fraction == 0 ? __builtin_huge_valf() : __builtin_nanf("");
  return bits & 0x8000 ? -size : size;
}

// The float16 whose low byte is `block[place]`.
static constexpr float half_at(const uint8_t* block, int place) {
  return half_value(block[place] | block[place + 1] << 8);
}

// Of the float32 2^(exponent - 128), which for 0 and 1 is subnormal.
static constexpr uint32_t power_bits(uint32_t exponent) {
  return exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23;
}

template <int kBits>
static constexpr float scale_at(const uint8_t* part) {
  if constexpr (kBits == 16) {
    return half_at(part, 0);
  } else {
    uint32_t bits = kBits == 8 ? power_bits(part[0]) : part[0];
    for (int i = 1; i < kBits / 8; ++i) bits |= uint32_t{part[i]} << 8 * i;
    float scale = 0;
    __builtin_memcpy(&scale, &bits, sizeof scale);
    return scale;
  }
}

// Item `index + step`, where both are among the same 16. A loop over `step` can take vectors.
template <int kBits, int kRun>
static constexpr int item_at(const uint8_t* part, int index, int step = 0) {
  constexpr int kShares = 8 / kBits;
  if (kRun % 16 != 0) index += step, step = 0;
  const int byte = (part + (index / (kShares * kRun) * kRun + index % kRun))[step];
  return kBits == 8 ? static_cast<int8_t>(byte)
                    : byte >> (index / kRun % kShares * kBits) & ((1 << kBits) - 1);
}

struct FactorPair {
  int a, b;
};

// Of value `index` of a block that has factors.
template <BlockFormat kFormat>
static constexpr FactorPair factors_at(const uint8_t* block, int index) {
  constexpr BlockPart kLow = layout_of(kFormat).factors, kHigh = layout_of(kFormat).high_factors;
  constexpr FactorKind kKind = layout_of(kFormat).factor_kind;
  const uint8_t* const part = block + kLow.at;
  const int item = index / kLow.serves;
  if constexpr (kKind == FactorKind::kPairs) {
    // The last four pairs keep their upper bits above the first four.
    const int first = part[item % 4], second = part[item % 4 + 4], shared = part[item % 4 + 8];
    return {item < 4 ? first & 63 : (shared & 15) | first >> 6 << 4,
            item < 4 ? second & 63 : shared >> 4 | second >> 6 << 4};
  } else if constexpr (kKind == FactorKind::kNibblePairs) {
    return {part[item] & 15, part[item] >> 4};
  } else if constexpr (kKind == FactorKind::kSplit) {
    const int upper = item_at<kHigh.bits, kHigh.run>(block + kHigh.at, item);
    return {(item_at<kLow.bits, kLow.run>(part, item) | upper << kLow.bits) - 32, 0};
  } else {
    static_assert(kKind == FactorKind::kSigned, "these factors have no reader");
    return {static_cast<int8_t>(part[item]), 0};
  }
}

// A value is `scale * code + offset`. Beside an offset the product is exact in float32, so fusing
// changes nothing.
struct Scaling {
  float scale;
  float offset;  // -0 where the format has none, which keeps the sign of a zero
};

// Of value `index` of a block. It is the same for each 16 values from a multiple of 16.
template <BlockFormat kFormat>
static constexpr Scaling scaling_at(const uint8_t* block, int index) {
  constexpr BlockPart kScale = layout_of(kFormat).scale, kOffset = layout_of(kFormat).offset;
  const float d = scale_at<kScale.bits>(block + kScale.at);
  const float m = kOffset.bits == 0 ? -0.0f : half_at(block, kOffset.at);
  if constexpr (layout_of(kFormat).factor_kind == FactorKind::kNone) {
    return {d, m};
  } else {
    const FactorPair factors = factors_at<kFormat>(block, index);
    return {d * static_cast<float>(factors.a),
            kOffset.bits == 0 ? m : -(m * static_cast<float>(factors.b))};
  }
}

template <BlockFormat kFormat>
static constexpr BlockLayout kLayoutOf = layout_of(kFormat);

struct Float8Values {
  float of[256];
};
static constexpr Float8Values float8_values() {
  Float8Values values{};
  for (int bits = 0; bits < 256; ++bits) {
    values.of[bits] = half_value(half_bits_of(Float8E4M3{static_cast<uint8_t>(bits)}));
  }
  return values;
}
static constexpr Float8Values kFloat8Values = float8_values();

template <BlockFormat kFormat>
static constexpr float zero_point_of(const uint8_t* block) {
  constexpr BlockPart kPart = kLayoutOf<kFormat>.zero_point;
  return kPart.bits == 0 ? 0 : half_at(block, kPart.at);
}

// What the code of value `index + step` of a block stands for, before the zero point.
template <BlockFormat kFormat>
static constexpr float code_at(const uint8_t* block, int index, int step = 0) {
  constexpr BlockPart kLow = kLayoutOf<kFormat>.low, kHigh = kLayoutOf<kFormat>.high;
  int code = item_at<kLow.bits, kLow.run>(block + kLow.at, index, step);
  if constexpr (kHigh.bits != 0) {
    code |= item_at<kHigh.bits, kHigh.run>(block + kHigh.at, index, step) << kLow.bits;
  }
  if constexpr (kLayoutOf<kFormat>.code_kind == CodeKind::kFloat8) {
    return kFloat8Values.of[code & 255];
  } else if constexpr (kLayoutOf<kFormat>.code_kind == CodeKind::kListed) {
    return kLayoutOf<kFormat>.table[code];
  } else {
    return static_cast<float>(code - kLayoutOf<kFormat>.zero);
  }
}

static constexpr float value_at(BlockFormat format, const uint8_t* block, int index) {
  return visit_format(format, [=](auto tag) {
    constexpr BlockFormat kFormat = decltype(tag)::value;
    const Scaling scaling = scaling_at<kFormat>(block, index);
    return scaling.scale * (code_at<kFormat>(block, index) - zero_point_of<kFormat>(block)) +
           scaling.offset;
  });
}

// The rest is for writing blocks. Each step rounds to float32, so none may be fused.
static_assert(kWrittenFormats == (1 << int(BlockFormat::kQ8_0) | 1 << int(BlockFormat::kQ4_0)),
              "the writers, here and in the kernels of quantize, know these two formats");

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
