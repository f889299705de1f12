#pragma once

// The values of GGUF's blocks, one at a time. Vendors' compilers see this, so it is C++17, and the
// functions are static so that per-instruction-set code may use them.

#include "block_formats.h"

namespace hotops::ops {

static constexpr int block_length(BlockFormat format) { return layout_of(format).length; }
static constexpr int block_bytes(BlockFormat format) { return layout_of(format).bytes; }

// The float16 whose low byte is `block[place]`.
static constexpr float half_at(const uint8_t* block, int place) {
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
template <BlockFormat kFormat>
static constexpr Scaling scaling_at(const uint8_t* block, int index) {
  constexpr BlockLayout kLayout = layout_of(kFormat);
  const float d = half_at(block, kLayout.scale.at);
  const float m = kLayout.offset.bits == 0 ? -0.0f : half_at(block, kLayout.offset.at);
  if constexpr (kLayout.factors.bits == kFactorPairBits) {
    // The last four pairs of factors keep their upper bits above the first four.
    const int place = kLayout.factors.at + index / 32 % 4;
    const int first = block[place], second = block[place + 4], shared = block[place + 8];
    const int a = index < 128 ? first & 63 : (shared & 15) | first >> 6 << 4;
    const int b = index < 128 ? second & 63 : shared >> 4 | second >> 6 << 4;
    return {d * static_cast<float>(a), -(m * static_cast<float>(b))};
  } else if constexpr (kLayout.factors.bits == kSignedFactorBits) {
    return {d * static_cast<int8_t>(block[kLayout.factors.at + index / kLayout.factors.serves]), m};
  } else {
    static_assert(kLayout.factors.bits == 0, "these factors have no reader");
    return {d, m};
  }
}

template <int kBits, int kRun>
static constexpr int item_at(const uint8_t* part, int index) {
  constexpr int kShares = 8 / kBits;
  const int byte = part[index / (kShares * kRun) * kRun + index % kRun];
  return kBits == 8 ? static_cast<int8_t>(byte)
                    : byte >> (index / kRun % kShares * kBits) & ((1 << kBits) - 1);
}

// Of value `index` of a block, with the format's zero taken off.
template <BlockFormat kFormat>
static constexpr int code_at(const uint8_t* block, int index) {
  constexpr BlockPart kLow = layout_of(kFormat).low, kHigh = layout_of(kFormat).high;
  constexpr int kZero = layout_of(kFormat).zero;
  int code = item_at<kLow.bits, kLow.run>(block + kLow.at, index);
  if constexpr (kHigh.bits != 0) {
    code |= item_at<kHigh.bits, kHigh.run>(block + kHigh.at, index) << kLow.bits;
  }
  return code - kZero;
}

static constexpr float value_at(BlockFormat format, const uint8_t* block, int index) {
  return visit_format(format, [=](auto tag) {
    constexpr BlockFormat kFormat = decltype(tag)::value;
    const Scaling scaling = scaling_at<kFormat>(block, index);
    return scaling.scale * static_cast<float>(code_at<kFormat>(block, index)) + scaling.offset;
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
