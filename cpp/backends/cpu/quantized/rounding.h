#pragma once

// Rounds the rows of `a` to 8 bits, with a scale for each piece. FloatDot's stay floats.

#include "backends/cpu/quantized/pieces.h"

namespace hotops::cpu::HOTOPS_ISA {

// A piece with an infinity has a scale of 0, and as its codes the signs of its infinities.
template <int kParts>
struct RoundedPiece {
  uint32_t words[kPieceWords * kParts];
  union {
    // What the sums of each group start from, which takes off the columns' zero code.
    uint32_t starts[2];
    float group_sums[2];  // as `sum`, where there are two groups and no zero code
  };
  float scale;
  float sum;  // of the rounded values

  // What the offset of a group multiplies.
  template <class S>
  HOTOPS_INLINE float sum_for(int group) const {
    return S::kHasOffset && S::kGroups == 2 ? group_sums[group] : sum;
  }

  int code(int index) const {
    if (kParts == 1) return static_cast<int8_t>(words[index / 4] >> index % 4 * 8);
    // The lower byte of `odd - 256 * even` is the odd code.
    return static_cast<int8_t>(words[index / 4 * 2 + index % 2] >> index % 4 / 2 * 16);
  }
};

// What there is to know of a whole row.
struct alignas(16) RowEnd {
  bool has_infinity;
};

// Every other element of `x`, and then of `y`.
struct EvenElements {
  static constexpr int of(int lane, int) { return 2 * lane; }
};

// Of each four elements, the even ones and then the odd ones.
struct EvenThenOddOfFour {
  static constexpr int of(int lane, int) { return lane / 4 * 4 + lane % 2 * 2 + lane % 4 / 2; }
};

constexpr int kPieceVectors = kPieceLength / kColumns;

template <int kParts>
HOTOPS_INLINE void store_codes(uint32_t* words, const I32 (&codes)[kPieceVectors]) {
  I16 narrow[kPieceVectors / 2];
  HOTOPS_UNROLL
  for (int i = 0; i < kPieceVectors / 2; ++i) {
    narrow[i] = shuffle<EvenElements>(bits_as<I16>(codes[2 * i]), bits_as<I16>(codes[2 * i + 1]));
    if (kParts == 1) continue;
    const U32 pairs = bits_as<U32>(narrow[i]);
    const U16 wide = bits_as<U16>(pairs - (pairs << 24));  // as WideDot takes them
    store(words + i * kColumns, bits_as<U32>(shuffle<EvenThenOddOfFour>(wide, wide)));
  }
  if constexpr (kParts == 1 && kPieceVectors == 2) {
    const auto bytes = __builtin_convertvector(narrow[0], VectorOf<int8_t, kVectorBytes / 2>::Type);
    __builtin_memcpy(words, &bytes, sizeof bytes);
  } else if constexpr (kParts == 1) {
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceVectors / 4; ++i) {
      const U8 first = bits_as<U8>(narrow[2 * i]), second = bits_as<U8>(narrow[2 * i + 1]);
      store(words + i * kColumns, bits_as<U32>(shuffle<EvenElements>(first, second)));
    }
  }
}

// Adds up the lanes that are a multiple of four apart.
template <class V>
HOTOPS_INLINE auto sum_fours(V vector) {
  if constexpr (sizeof(V) == 16) {
    return vector;
  } else {
    constexpr int kHalf = sizeof(V) / 8;
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) HOTOPS_INLINE_LAMBDA {
      return sum_fours(__builtin_shufflevector(vector, vector, kLane...) +
                       __builtin_shufflevector(vector, vector, (kHalf + kLane)...));
    }(std::make_integer_sequence<int, kHalf>());
  }
}

// Below this a piece counts as zeros, so that no product of scales is subnormal.
constexpr float kLeastMagnitude = 0x1p-95f;

// The greatest magnitude in a piece, or NaN.
HOTOPS_INLINE float size_of_piece(const float* values) {
  // As integers, magnitudes keep their order, and NaN comes last.
  I32 sizes = bits_as<I32>(load(values)) & 0x7fffffff;
  HOTOPS_UNROLL
  for (int i = 1; i < kPieceVectors; ++i) {
    sizes = max(sizes, bits_as<I32>(load(values + i * kColumns)) & 0x7fffffff);
  }
  return bits_as<float>(max_lanes(sizes));
}

// Writes pieces `stride` bytes apart, and tells whether the row has an infinity.
template <int kParts, bool kSumsInPairs, int kGroups>
bool round_row(std::byte* rounded, int64_t stride, const float* values, int64_t pieces,
               uint32_t zero_codes) {
  // Adding it leaves the nearest integer in the low bits.
  constexpr float kIntegerMaker = 0x1.8p23f;
  constexpr float kInfinite = __builtin_inff();
  const int32_t even_zero = zero_codes & 255, odd_zero = zero_codes >> 24;
  bool has_infinity = false;
  // The sizes come first, some at a time, since a piece's chain of instructions is too long for the
  // processor to overlap it with the next one's.
  constexpr int kBatch = 16;
  float sizes[kBatch] = {}, inverses[kBatch] = {};
  for (int64_t index = 0; index < pieces; ++index, rounded += stride, values += kPieceLength) {
    if ((index & (kBatch - 1)) == 0) {
      for (int64_t i = 0; i < lesser(kBatch, pieces - index); ++i) {
        sizes[i] = size_of_piece(values + i * kPieceLength);
        inverses[i] = 127 / max(sizes[i], kLeastMagnitude);
      }
    }
    auto* const piece = as<RoundedPiece<kParts>>(rounded);
    const float size = sizes[index & (kBatch - 1)];
    I32 codes[kPieceVectors];
    float scale = size * (1.0f / 127);
    if (size >= kLeastMagnitude && size < kInfinite) [[likely]] {
      const F32 inverse = splat(inverses[index & (kBatch - 1)]);
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceVectors; ++i) {
        codes[i] = bits_as<I32>(load(values + i * kColumns) * inverse + kIntegerMaker) -
                   bits_as<int32_t>(kIntegerMaker);
      }
    } else {
      if (size == size) scale = 0;
      has_infinity |= size == kInfinite;
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceVectors; ++i) {
        const F32 some = load(values + i * kColumns);
        codes[i] = (some == -kInfinite) - (some == kInfinite);
      }
    }
    store_codes<kParts>(piece->words, codes);

    int32_t total = 0;
    HOTOPS_UNROLL
    for (int group = 0; group < kGroups; ++group) {
      I32 sums{};
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceVectors / kGroups; ++i) {
        sums += codes[group * kPieceVectors / kGroups + i];
      }
      const auto four = sum_fours(sums);
      const uint32_t first = -(even_zero * four[0] + odd_zero * four[1]);
      const uint32_t second = -(even_zero * four[2] + odd_zero * four[3]);
      const int32_t own = four[0] + four[1] + four[2] + four[3];
      if (kGroups == 2 && zero_codes == 0) {
        piece->group_sums[group] = scale * static_cast<float>(own);
      } else {
        piece->starts[group] = kSumsInPairs ? (first & 0xffff) | second << 16 : first + second;
      }
      total += own;
    }
    piece->scale = scale;
    piece->sum = scale * static_cast<float>(total);
  }
  return has_infinity;
}

// FloatDot's sums take infinities as they come.
inline bool copy_row(std::byte* rounded, int64_t stride, const float* values, int64_t pieces,
                     uint32_t) {
  for (; pieces > 0; --pieces, rounded += stride, values += kPieceLength) {
    auto* const piece = as<RoundedPiece<FloatDot::kParts>>(rounded);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceLength; i += kColumns) {
      const U32 some = bits_as<U32>(load(values + i));
      store(piece->words + i, shuffle<EvenThenOddOfFour>(some, some));
    }
  }
  return false;
}

// How rows are rounded for one format and dot product.
struct Rounding {
  bool (*round_row)(std::byte*, int64_t, const float*, int64_t, uint32_t);
  uint32_t zero_codes;
  int parts, piece_bytes;
};

template <BlockFormat kFormat, class Dot>
constexpr Rounding kRounding = {
    round_row<Dot::kParts, Dot::kSumsInPairs, ScalesOf<kFormat>::kGroups>,
    zero_codes(kFormat, Dot::kFlipped), Dot::kParts, sizeof(RoundedPiece<Dot::kParts>)};

template <BlockFormat kFormat>
constexpr Rounding kRounding<kFormat, FloatDot> = {copy_row, 0, FloatDot::kParts,
                                                   sizeof(RoundedPiece<FloatDot::kParts>)};

}  // namespace hotops::cpu::HOTOPS_ISA
