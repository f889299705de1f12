#pragma once

// Which dot product a format takes, and what its stored codes become for that.

#include "backends/cpu/quantized/float_codes.h"

namespace hotops::cpu::HOTOPS_ISA {

using ops::BlockFormat, ops::BlockLayout, ops::BlockPart, ops::CodeKind;

constexpr int kPieceLength = 32;
constexpr int kPieceWords = kPieceLength / 4;
constexpr int kColumns = kLanes<float>;
constexpr uint32_t kEachByte = 0x01010101;

constexpr bool has_floats(BlockFormat format) {
  return layout_of(format).code_kind == CodeKind::kFloat8;
}
constexpr bool is_listed(BlockFormat format) {
  return layout_of(format).code_kind == CodeKind::kListed;
}

// The greatest magnitude in a format's table.
constexpr int reach_of_table(BlockFormat format) {
  int reach = 0;
  for (const int item : layout_of(format).table) reach = greater(reach, greater(item, -item));
  return reach;
}

// The bits of a code as the dot product gets it. With 8 it is signed.
constexpr int dot_bits(BlockFormat format) {
  if (is_listed(format)) return reach_of_table(format) < 16 ? 5 : 8;
  return layout_of(format).low.bits + layout_of(format).high.bits;
}

template <BlockFormat kFormat>
using PlainDot = std::conditional_t<is_listed(kFormat) && dot_bits(kFormat) == 8, SignedDot,
                                    PlainDotOfBits<dot_bits(kFormat)>>;

template <BlockFormat kFormat, bool kIsFused>
using DotOf = std::conditional_t<has_floats(kFormat), FloatDot,
                                 std::conditional_t<kIsFused, FusedDot, PlainDot<kFormat>>>;

// The code that stands for 0, or for the offset. Beside an offset, codes of more than 4 bits count
// from their middle, to keep NarrowDot's sums in range.
constexpr int zero_code(BlockFormat format) {
  if (is_listed(format)) return dot_bits(format) == 8 ? 0 : 16;
  const BlockLayout layout = layout_of(format);
  return layout.offset.bits != 0 && layout.high.bits != 0 ? 8 << layout.high.bits : layout.zero;
}

// The same for each code of a word, once a dot product has its signs flipped.
constexpr uint32_t zero_codes(BlockFormat format, uint32_t flipped) {
  return dot_bits(format) == 8 ? flipped : zero_code(format) * kEachByte;
}

HOTOPS_INLINE U32 nibbles(U32 word, int upper) { return word >> 4 * upper & 15 * kEachByte; }

// `table` repeats each 16 bytes, and the indices are below 16.
#if HOTOPS_VECTOR_BYTES == 64
HOTOPS_INLINE U8 look_up(U8 table, U8 indices) {
  return bits_as<U8>(_mm512_shuffle_epi8(bits_as<__m512i>(table), bits_as<__m512i>(indices)));
}
#elif HOTOPS_VECTOR_BYTES == 32
HOTOPS_INLINE U8 look_up(U8 table, U8 indices) {
  return bits_as<U8>(_mm256_shuffle_epi8(bits_as<__m256i>(table), bits_as<__m256i>(indices)));
}
#elif defined(HOTOPS_HAS_NEON)
HOTOPS_INLINE U8 look_up(U8 table, U8 indices) {
  return bits_as<U8>(vqtbl1q_u8(bits_as<uint8x16_t>(table), bits_as<uint8x16_t>(indices)));
}
#else
[[gnu::noinline, gnu::const]] inline U8 look_up(U8 table, U8 indices) {
  U8 items{};
  HOTOPS_UNROLL
  for (int i = 0; i < kVectorBytes; ++i) items[i] = table[indices[i]];
  return items;
}
#endif

template <BlockFormat kFormat, class Dot>
HOTOPS_INLINE U32 listed_codes(U32 indices) {
  constexpr uint32_t kZeros = zero_codes(kFormat, Dot::kFlipped), kZero = kZeros >> 24;
  constexpr U8 kTable = []<int... kLane>(std::integer_sequence<int, kLane...>) {
    return U8{static_cast<uint8_t>(layout_of(kFormat).table[kLane % 16] + kZero)...};
  }(std::make_integer_sequence<int, kVectorBytes>{});
  // WideDot flips only every other sign.
  return bits_as<U32>(look_up(kTable, bits_as<U8>(indices))) ^ (kZeros ^ kZero * kEachByte);
}

// All bits are set for a column whose piece has a float8 code of NaN.
HOTOPS_INLINE U32 nan_lanes(const U32* stored) {
  U8 most{};
  HOTOPS_UNROLL
  for (int i = 0; i < kPieceWords; ++i) most = max(most, bits_as<U8>(stored[i] | 128 * kEachByte));
  return bits_as<U32>(bits_as<U32>(most == 0xff) != 0);
}

// From a word of each column's codes, as bytes.
template <BlockFormat kFormat, class Dot>
HOTOPS_INLINE U32 dot_codes(U32 stored) {
  if constexpr (is_listed(kFormat)) {
    return listed_codes<kFormat, Dot>(stored);
  } else if constexpr (has_floats(kFormat)) {
    return in_pairs(stored);
  } else {
    return dot_bits(kFormat) == 8 ? stored ^ Dot::kFlipped : stored;
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
