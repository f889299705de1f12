#pragma once

// Reads a vector's worth of columns from their blocks, a piece at a time, with a lane for each.

#include "backends/cpu/quantized/scales.h"

namespace hotops::cpu::HOTOPS_ISA {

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

// The lower half of each word, as a float16.
HOTOPS_INLINE F32 halves_of(U32 words) {
  using Bits = VectorOf<uint16_t, 2 * kColumns>::Type;
  const Bits bits = __builtin_convertvector(words, Bits);
  Half halves[kColumns];
  __builtin_memcpy(halves, &bits, sizeof bits);
  return load(halves);
}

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

// Up to four bytes of each block, in the low bits. Calls for the same 16 bytes share their loads.
template <BlockFormat kFormat, int kAt, int kBytes>
HOTOPS_INLINE U32 bytes_at(Columns columns) {
  constexpr int kFrom = lesser(kAt / 16 * 16, block_bytes(kFormat) - 16);
  constexpr int kWord = (kAt - kFrom) / 4, kSkipped = (kAt - kFrom) % 4;
  static_assert(kAt + kBytes <= kFrom + 16);
  U32 words[4];
  load_words(words, columns, kFrom);
  if constexpr (kSkipped + kBytes <= 4) {
    return words[kWord] >> 8 * kSkipped;
  } else {
    return words[kWord] >> 8 * kSkipped | words[kWord + 1] << (32 - 8 * kSkipped);
  }
}

template <BlockFormat kFormat>
HOTOPS_INLINE void read_head(BlockHead<kFormat>& head, Columns columns) {
  constexpr BlockLayout kLayout = layout_of(kFormat);
  constexpr BlockPart kScale = kLayout.scale, kShift = shift_of(kFormat);
  constexpr int kHighFactorBytes = bytes_of(kLayout.high_factors, kFormat);
  if constexpr (kScale.bits == 16 && kLayout.bytes == 2 + bytes_of(kLayout.low, kFormat)) {
    head.scale = load_halves_at(columns, kScale.at);
  } else {
    const U32 bits = bytes_at<kFormat, kScale.at, kScale.bits / 8>(columns);
    head.scale = kScale.bits == 8    ? powers_of_two(bits & 255)
                 : kScale.bits == 16 ? halves_of(bits)
                                     : bits_as<F32>(bits);
  }
  head.shift = kShift.bits == 0 ? F32{} : halves_of(bytes_at<kFormat, kShift.at, 2>(columns));
  if constexpr (kHighFactorBytes != 0) {
    head.high_factors = bytes_at<kFormat, kLayout.high_factors.at, kHighFactorBytes>(columns);
  }
  [&]<int... kWord>(std::integer_sequence<int, kWord...>) HOTOPS_INLINE_LAMBDA {
    ((head.factors[kWord] = bytes_at<kFormat, kLayout.factors.at + 4 * kWord, 4>(columns)), ...);
  }(std::make_integer_sequence<int, BlockHead<kFormat>::kFactorWords>{});
}

// A part whose bytes are shared by the codes of several pieces.
template <BlockFormat kFormat, BlockPart kPart>
class SharedBits {
  static_assert(kPart.run % kPieceLength == 0 && kPart.bits < 8);
  static constexpr int kWords = bytes_of(kPart, kFormat) / 4;

 public:
  HOTOPS_INLINE explicit SharedBits([[maybe_unused]] Columns columns) {
    for (int i = 0; i < kWords; i += 4) load_words(words_ + i, columns, kPart.at + 4 * i);
  }

  HOTOPS_INLINE U32 word([[maybe_unused]] int piece, [[maybe_unused]] int i) const {
    if constexpr (kPart.bits == 0) {
      return U32{};
    } else {
      constexpr int kShares = 8 / kPart.bits, kPieces = kPart.run / kPieceLength;
      const U32* const first =
          words_ + piece / (kShares * kPieces) * (kPart.run / 4) + piece % kPieces * kPieceWords;
      return first[i] >> piece / kPieces % kShares * kPart.bits &
             ((1 << kPart.bits) - 1) * kEachByte;
    }
  }

 private:
  U32 words_[kWords + 1];
};

// Of a piece whose bytes are its own.
template <BlockFormat kFormat>
HOTOPS_INLINE void read_codes(U32* codes, Columns columns, int piece) {
  constexpr BlockPart kLow = layout_of(kFormat).low, kHigh = layout_of(kFormat).high;
  const int at = kLow.at + piece * kPieceLength * kLow.bits / 8;
  if constexpr (kLow.bits == 8) {
    load_words(codes, columns, at);
    load_words(codes + 4, columns, at + 16);
  } else {
    static_assert(kLow.bits == 4 && kLow.run == 16);
    U32 words[4];
    load_words(words, columns, at);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] = nibbles(words[i % 4], i / 4);
  }
  if constexpr (kHigh.bits != 0) {
    static_assert(kHigh.bits == 1 && kHigh.run == 1 && block_length(kFormat) == kPieceLength);
    const U32 bits = bytes_at<kFormat, kHigh.at, 4>(columns);
    [&]<int... kWord>(std::integer_sequence<int, kWord...>) HOTOPS_INLINE_LAMBDA {
      ((codes[kWord] |= fifth_bits<kWord>(bits)), ...);
    }(std::make_integer_sequence<int, kPieceWords>{});
  }
}

// Calls `visit(codes, piece)` for each piece of the block. Word i of `codes` has four of each
// column's, from 4 * i on, as bytes.
template <BlockFormat kFormat, class Visit>
HOTOPS_INLINE void for_each_stored_piece(Columns columns, Visit visit) {
  constexpr BlockPart kLow = layout_of(kFormat).low, kHigh = layout_of(kFormat).high;
  constexpr int kPieces = block_length(kFormat) / kPieceLength;
  U32 codes[kPieceWords];
  if constexpr (kLow.bits == 8 || kLow.run < kPieceLength) {
    for (int piece = 0; piece < kPieces; ++piece) {
      read_codes<kFormat>(codes, columns, piece);
      visit(codes, piece);
    }
  } else {
    const SharedBits<kFormat, kLow> low(columns);
    const SharedBits<kFormat, kHigh> high(columns);
    for (int piece = 0; piece < kPieces; ++piece) {
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceWords; ++i) {
        codes[i] = low.word(piece, i) | high.word(piece, i) << kLow.bits;
      }
      visit(codes, piece);
    }
  }
}

// Calls `visit(codes, scales)` likewise, with the codes as the dot product takes them.
template <BlockFormat kFormat, class Dot, class Visit>
HOTOPS_INLINE void for_each_piece(Columns columns, Visit visit) {
  BlockHead<kFormat> head;
  read_head(head, columns);
  ScaleReader<kFormat> reader(head);
  for_each_stored_piece<kFormat>(columns, [&](U32* codes, int piece) HOTOPS_INLINE_LAMBDA {
    ScalesOf<kFormat> scales;
    reader.read(scales, piece);
    if constexpr (has_floats(kFormat)) scales.of[0] = nan_where(nan_lanes(codes), scales.of[0]);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) codes[i] = dot_codes<kFormat, Dot>(codes[i]);
    visit(codes, scales);
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
