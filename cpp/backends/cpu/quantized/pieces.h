#pragma once

// Reads a vector's worth of columns from their blocks, a piece at a time, with a lane for each.

#include "backends/cpu/quantized/dots.h"

namespace hotops::cpu::HOTOPS_ISA {

using ops::BlockFormat;

constexpr int kPieceLength = 32;
constexpr int kPieceWords = kPieceLength / 4;
constexpr int kColumns = kLanes<float>;

// How a piece's integers become floats: with a scale for each of its groups, and perhaps an offset.
template <int kGroupCount, bool kWithOffset>
struct Scales {
  static constexpr int kGroups = kGroupCount;
  static constexpr bool kHasOffset = kWithOffset;

  F32 of[kGroups + kHasOffset];  // the offset is last
};

template <BlockFormat kFormat>
using ScalesOf = Scales<kFormat == BlockFormat::kQ6_K ? 2 : 1, kFormat == BlockFormat::kQ4_1 ||
                                                                   kFormat == BlockFormat::kQ4_K ||
                                                                   kFormat == BlockFormat::kQ5_K>;

// The code that stands for 0, or for the offset.
constexpr int zero_code(BlockFormat format, bool may_be_signed) {
  switch (format) {
    case BlockFormat::kQ8_0:
      return may_be_signed ? 0 : 128;
    case BlockFormat::kQ4_0:
      return 8;
    case BlockFormat::kQ5_0:
    case BlockFormat::kQ5_K:  // moved there from 0, to keep NarrowDot's sums in range
      return 16;
    case BlockFormat::kQ6_K:
      return 32;
    default:
      return 0;
  }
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

constexpr uint32_t kEachByte = 0x01010101;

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

// Calls `visit(codes, scales)` for each piece of the block. Word i of `codes` has four of each
// column's, from 4 * i on, as bytes.
template <BlockFormat kFormat, bool kMayBeSigned, class Visit>
HOTOPS_INLINE void for_each_piece(Columns columns, Visit visit) {
  U32 codes[kPieceWords];
  ScalesOf<kFormat> scales;
  if constexpr (kFormat == BlockFormat::kQ8_0) {
    load_words(codes, columns, 2);
    load_words(codes + 4, columns, 18);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] ^= zero_code(kFormat, kMayBeSigned) * kEachByte;
    scales.of[0] = load_halves_at(columns, 0);
    visit(codes, scales);
  } else if constexpr (block_length(kFormat) == kPieceLength) {
    U32 words[4];
    load_words(words, columns, block_bytes(kFormat) - 16);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] = nibbles(words[i % 4], i / 4);
    if constexpr (kFormat == BlockFormat::kQ4_0) {
      scales.of[0] = load_halves_at(columns, 0);
    } else {
      load_words(words, columns, 0);
      scales.of[0] = halves_of(words[0], 0);
    }
    if constexpr (kFormat == BlockFormat::kQ4_1) scales.of[1] = halves_of(words[0], 1);
    if constexpr (kFormat == BlockFormat::kQ5_0) {
      const U32 bits = words[0] >> 16 | words[1] << 16;
      [&]<int... kWord>(std::integer_sequence<int, kWord...>) HOTOPS_INLINE_LAMBDA {
        ((codes[kWord] |= fifth_bits<kWord>(bits)), ...);
      }(std::make_integer_sequence<int, kPieceWords>{});
    }
    visit(codes, scales);
  } else {
    constexpr int kWords = block_bytes(kFormat) / 4;
    U32 words[kWords];
    for (int i = 0; i < kWords; i += 4) load_words(words + i, columns, 4 * i);
    if constexpr (kFormat == BlockFormat::kQ6_K) {
      const F32 d = load_halves_at(columns, 208);
      for (int piece = 0; piece < 8; ++piece) {
        const U32* const lower = words + piece / 4 * 16 + piece % 2 * 8;
        const U32* const upper = words + 32 + piece / 4 * 8;
        HOTOPS_UNROLL
        for (int i = 0; i < kPieceWords; ++i) {
          codes[i] = nibbles(lower[i], piece / 2 % 2) | (upper[i] >> piece % 4 * 2 & 3 * kEachByte)
                                                            << 4;
        }
        const U32 factors = words[48 + piece / 2] << (piece % 2 == 0 ? 16 : 0);
        scales.of[0] = d * to_floats(bits_as<I32>(factors << 8) >> 24);
        scales.of[1] = d * to_floats(bits_as<I32>(factors) >> 24);
        visit(codes, scales);
      }
    } else {
      const F32 d = halves_of(words[0], 0), minus_m = -halves_of(words[0], 1);
      U32 a = words[1], b = words[2];  // a byte for each piece, of which 6 bits count
      for (int piece = 0; piece < 8; ++piece, a >>= 8, b >>= 8) {
        if (piece == 4) {
          a = nibbles(words[3], 0) | (words[1] >> 2 & 48 * kEachByte);
          b = nibbles(words[3], 1) | (words[2] >> 2 & 48 * kEachByte);
        }
        const U32* const lower = words + kWords - 32 + piece / 2 * 8;
        HOTOPS_UNROLL
        for (int i = 0; i < kPieceWords; ++i) {
          codes[i] = nibbles(lower[i], piece % 2);
          if (kFormat == BlockFormat::kQ5_K) codes[i] |= (words[4 + i] >> piece & kEachByte) << 4;
        }
        scales.of[0] = d * to_floats(bits_as<I32>(a & 63));
        scales.of[1] = minus_m * to_floats(bits_as<I32>(b & 63));
        if (kFormat == BlockFormat::kQ5_K) scales.of[1] += 16 * scales.of[0];
        visit(codes, scales);
      }
    }
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
