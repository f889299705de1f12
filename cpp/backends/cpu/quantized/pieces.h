#pragma once

// Reads a vector's worth of columns from their blocks, a piece at a time, with a lane for each.

#include "backends/cpu/quantized/dots.h"

namespace hotops::cpu::HOTOPS_ISA {

using ops::BlockFormat, ops::BlockLayout, ops::BlockPart;

constexpr int kPieceLength = 32;
constexpr int kPieceWords = kPieceLength / 4;
constexpr int kColumns = kLanes<float>;
constexpr uint32_t kEachByte = 0x01010101;

// How a piece's integers become floats: with a scale for each of its groups, and perhaps an offset.
template <int kGroupCount, bool kWithOffset>
struct Scales {
  static constexpr int kGroups = kGroupCount;
  static constexpr bool kHasOffset = kWithOffset;

  F32 of[kGroups + kHasOffset];  // the offset is last
};

template <BlockFormat kFormat>
using ScalesOf = Scales<layout_of(kFormat).factors.serves == kPieceLength / 2 ? 2 : 1,
                        layout_of(kFormat).offset.bits != 0>;

// The code that stands for 0, or for the offset. Beside an offset, codes of more than 4 bits count
// from their middle, to keep NarrowDot's sums in range.
constexpr int zero_code(BlockFormat format) {
  const BlockLayout layout = layout_of(format);
  return layout.offset.bits != 0 && layout.high.bits != 0 ? 8 << layout.high.bits : layout.zero;
}

// The same for each code of a word, once a dot product has its signs flipped.
constexpr uint32_t zero_codes(BlockFormat format, uint32_t flipped) {
  return layout_of(format).low.bits == 8 ? flipped : zero_code(format) * kEachByte;
}

// One block of each of kColumns columns.
struct Columns {
  const std::byte* first;
  int64_t stride;
};

// The 16 bytes at `from`, and those of every fourth column after it.
HOTOPS_INLINE U32 load_quarter(const std::byte* from, [[maybe_unused]] int64_t stride) {
#if HOTOPS_VECTOR_BYTES == 16
  return load_units<uint32_t>(from);
#else
  const auto at = [&](int i) HOTOPS_INLINE_LAMBDA {
    return _mm_loadu_si128(as<__m128i_u>(from + 4 * i * stride));
  };
#if HOTOPS_VECTOR_BYTES == 32
  return bits_as<U32>(_mm256_inserti128_si256(_mm256_castsi128_si256(at(0)), at(1), 1));
#else
  const __m512i half = _mm512_inserti32x4(_mm512_castsi128_si512(at(0)), at(1), 1);
  return bits_as<U32>(_mm512_inserti32x4(_mm512_inserti32x4(half, at(2), 2), at(3), 3));
#endif
#endif
}

// Of each four lanes, runs of `kRun` from the lower or upper half of `x` and of `y` in turn.
template <int kRun, bool kIsUpper>
struct Interleave {
  static constexpr int of(int lane, int lanes) {
    const int run = lane % 4 / kRun;
    return run % 2 * lanes + lane / 4 * 4 + kIsUpper * 2 + run / 2 + lane % kRun;
  }
};

// Word i of the 16 bytes at `place` of each column.
HOTOPS_INLINE void load_words(U32* words, Columns columns, int place) {
  U32 x[4];
  HOTOPS_UNROLL
  for (int i = 0; i < 4; ++i) {
    x[i] = load_quarter(columns.first + i * columns.stride + place, columns.stride);
  }
  const U32 a = shuffle<Interleave<1, false>>(x[0], x[1]);
  const U32 b = shuffle<Interleave<1, false>>(x[2], x[3]);
  const U32 c = shuffle<Interleave<1, true>>(x[0], x[1]);
  const U32 d = shuffle<Interleave<1, true>>(x[2], x[3]);
  words[0] = shuffle<Interleave<2, false>>(a, b);
  words[1] = shuffle<Interleave<2, true>>(a, b);
  words[2] = shuffle<Interleave<2, false>>(c, d);
  words[3] = shuffle<Interleave<2, true>>(c, d);
}

HOTOPS_INLINE F32 load_halves_at(Columns columns, int place) {
  typename VectorOf<uint16_t, 2 * kColumns>::Type bits{};
  HOTOPS_UNROLL
  for (int i = 0; i < kColumns; ++i) {
    uint16_t half;
    __builtin_memcpy(&half, columns.first + i * columns.stride + place, sizeof half);
    bits[i] = half;
  }
  Half halves[kColumns];
  __builtin_memcpy(halves, &bits, sizeof bits);
  return load(halves);
}

// The lower or upper half of each word, as a float16.
HOTOPS_INLINE F32 halves_of(U32 words, int upper) {
  using Bits = VectorOf<uint16_t, 2 * kColumns>::Type;
  const Bits bits = __builtin_convertvector(words >> 16 * upper, Bits);
  Half halves[kColumns];
  __builtin_memcpy(halves, &bits, sizeof bits);
  return load(halves);
}

HOTOPS_INLINE F32 to_floats(I32 numbers) { return __builtin_convertvector(numbers, F32); }

HOTOPS_INLINE U32 nibbles(U32 word, int upper) { return word >> 4 * upper & 15 * kEachByte; }

template <int kByte>
struct RepeatByte {
  static constexpr int of(int lane, int) { return lane / 4 * 4 + kByte; }
};

// Bits 4 * kWord and the next three, each as the fifth bit of its own byte.
template <int kWord>
HOTOPS_INLINE U32 fifth_bits(U32 bits) {
#if HOTOPS_VECTOR_BYTES == 16
  return (bits >> 4 * kWord & 15) * 0x02040810 & 16 * kEachByte;
#else
  const U8 bytes = bits_as<U8>(kWord % 2 == 0 ? bits << 4 : bits);
  const U8 picked = shuffle<RepeatByte<kWord / 2>>(bytes, bytes) & bits_as<U8>(splat(0x80402010u));
  U8 fifth = splat<uint8_t>(16);
  asm("" : "+v"(fifth));  // beside a constant, GCC compares and blends
  return bits_as<U32>(min(picked, fifth));
#endif
}

// The float16 of a part, from `words` if they reach so far.
template <BlockPart kPart, int kWords>
HOTOPS_INLINE F32 half_in(const U32 (&words)[kWords], Columns columns) {
  if constexpr (kPart.at >= 4 * kWords) return load_halves_at(columns, kPart.at);
  return halves_of(words[kPart.at / 4 % kWords], kPart.at / 2 % 2);
}

// A piece's bits in one part of a block's `words`.
template <BlockPart kPart>
struct PieceBits {
  static_assert(kPart.at % 4 == 0 && kPart.run % kPieceLength == 0 && kPart.bits < 8);
  static constexpr int kShares = 8 / kPart.bits, kPieces = kPart.run / kPieceLength;

  HOTOPS_INLINE PieceBits(const U32* words, int piece)
      : first(words + kPart.at / 4 + piece / (kShares * kPieces) * (kPart.run / 4) +
              piece % kPieces * kPieceWords),
        shift(piece / kPieces % kShares * kPart.bits) {}
  HOTOPS_INLINE U32 word(int i) const {
    return first[i] >> shift & ((1 << kPart.bits) - 1) * kEachByte;
  }

  const U32* first;
  int shift;
};

// Gives the scales of a block's pieces, in their order, from its `d`, its `m` and its factors.
template <BlockFormat kFormat>
class ScaleReader {
  using S = ScalesOf<kFormat>;
  static constexpr BlockLayout kLayout = layout_of(kFormat);

 public:
  HOTOPS_INLINE ScaleReader(F32 d, F32 m, const U32* factors) : d_(d), m_(m), factors_(factors) {
    if constexpr (kLayout.factors.bits == ops::kFactorPairBits) {
      m_ = -m, a_ = factors[0], b_ = factors[1];
    }
  }

  HOTOPS_INLINE void read(S& scales, int piece) {
    if constexpr (kLayout.factors.bits == ops::kSignedFactorBits) {
      static_assert(S::kGroups == 2 && !S::kHasOffset);
      const U32 pair = factors_[piece / 2] << (piece % 2 == 0 ? 16 : 0);
      scales.of[0] = d_ * to_floats(bits_as<I32>(pair << 8) >> 24);
      scales.of[1] = d_ * to_floats(bits_as<I32>(pair) >> 24);
    } else if constexpr (kLayout.factors.bits == ops::kFactorPairBits) {
      static_assert(S::kHasOffset);
      if (piece == 4) {
        a_ = nibbles(factors_[2], 0) | (factors_[0] >> 2 & 48 * kEachByte);
        b_ = nibbles(factors_[2], 1) | (factors_[1] >> 2 & 48 * kEachByte);
      }
      scales.of[0] = d_ * to_floats(bits_as<I32>(a_ & 63));
      scales.of[1] = m_ * to_floats(bits_as<I32>(b_ & 63));
      a_ >>= 8, b_ >>= 8;
    } else {
      static_assert(kLayout.factors.bits == 0, "these factors have no reader");
      scales.of[0] = d_;
      if constexpr (S::kHasOffset) scales.of[1] = m_;
    }
    if constexpr (S::kHasOffset && zero_code(kFormat) != kLayout.zero) {
      scales.of[1] += (zero_code(kFormat) - kLayout.zero) * scales.of[0];
    }
  }

 private:
  F32 d_, m_;
  const U32* factors_;
  U32 a_{}, b_{};  // a byte for each piece, of which 6 bits count
};

// Calls `visit(codes, scales)` for each piece of the block. Word i of `codes` has four of each
// column's, from 4 * i on, as bytes.
template <BlockFormat kFormat, uint32_t kFlipped, class Visit>
HOTOPS_INLINE void for_each_piece(Columns columns, Visit visit) {
  constexpr BlockLayout kLayout = layout_of(kFormat);
  constexpr BlockPart kLow = kLayout.low, kHigh = kLayout.high, kFactors = kLayout.factors;
  using S = ScalesOf<kFormat>;
  U32 codes[kPieceWords];
  S scales;
  if constexpr (kLow.bits == 8) {
    static_assert(kLayout.length == kPieceLength && kLayout.bytes == 2 + kPieceLength);
    load_words(codes, columns, kLow.at);
    load_words(codes + 4, columns, kLow.at + 16);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] ^= kFlipped;
    scales.of[0] = load_halves_at(columns, kLayout.scale.at);
    visit(codes, scales);
  } else if constexpr (kLayout.length == kPieceLength) {
    static_assert(kLow.bits == 4 && kLow.run == 16 && kFactors.bits == 0);
    U32 words[4];
    load_words(words, columns, kLow.at);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] = nibbles(words[i % 4], i / 4);
    F32 d, m{};
    if constexpr (!S::kHasOffset && kHigh.bits == 0) {
      d = load_halves_at(columns, kLayout.scale.at);
    } else {
      load_words(words, columns, 0);
      d = half_in<kLayout.scale>(words, columns);
    }
    if constexpr (S::kHasOffset) m = half_in<kLayout.offset>(words, columns);
    ScaleReader<kFormat>(d, m, nullptr).read(scales, 0);
    if constexpr (kHigh.bits != 0) {
      static_assert(kHigh.bits == 1 && kHigh.run == 1 && kHigh.at <= 12);
      const U32* const word = words + kHigh.at / 4;
      const U32 bits = kHigh.at % 4 == 0 ? word[0] : word[0] >> 16 | word[1] << 16;
      [&]<int... kWord>(std::integer_sequence<int, kWord...>) HOTOPS_INLINE_LAMBDA {
        ((codes[kWord] |= fifth_bits<kWord>(bits)), ...);
      }(std::make_integer_sequence<int, kPieceWords>{});
    }
    visit(codes, scales);
  } else {
    constexpr int kWords = kLayout.bytes / 4;
    static_assert(kLayout.length == 8 * kPieceLength && kWords % 4 == 0 && kFactors.at % 4 == 0);
    U32 words[kWords];
    for (int i = 0; i < kWords; i += 4) load_words(words + i, columns, 4 * i);
    ScaleReader<kFormat> reader(half_in<kLayout.scale>(words, columns),
                                S::kHasOffset ? half_in<kLayout.offset>(words, columns) : F32{},
                                words + kFactors.at / 4);
    for (int piece = 0; piece < 8; ++piece) {
      const PieceBits<kLow> low(words, piece);
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceWords; ++i) {
        codes[i] = low.word(i);
        if constexpr (kHigh.bits != 0)
          codes[i] |= PieceBits<kHigh>(words, piece).word(i) << kLow.bits;
      }
      reader.read(scales, piece);
      visit(codes, scales);
    }
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
