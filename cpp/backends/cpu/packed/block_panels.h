#pragma once

// For each block along k, a panel has the columns' scales, their offsets or zero points, their high
// factors, the words of their factors, and then their codes by pieces. A vector has one word of
// each of its columns, and the panel's vectors take turns. Codes that are bytes are stored as the
// dot product takes them. That is exactly the bytes of the source, but for one more before float8
// codes, which tells whether any is NaN.
//
// A piece has eight words of codes, which are stored in as many words as a code has bits. The first
// lie at the bottom of those words' bytes. The others fill the bits above them, one after another.
// Reading those shifts some of the first codes' bits along, so they are stored with these XORed in,
// and need no masks to keep them apart.

#include "backends/cpu/packed/plan.h"
#include "backends/cpu/quantized/kernels.h"

namespace hotops::cpu::HOTOPS_ISA {

// They differ in which bits of signed codes are flipped.
extern const packed::Packing kPlainBlockPacking, kFusedBlockPacking;

constexpr int packed_block_bytes(BlockFormat format) {
  return block_bytes(format) + has_floats(format);
}

// A byte for each lane. GCC would convert them one by one.
HOTOPS_INLINE U32 load_bytes_widened(const std::byte* from) {
#if HOTOPS_VECTOR_BYTES == 64
  return bits_as<U32>(_mm512_cvtepu8_epi32(_mm_loadu_si128(as<__m128i_u>(from))));
#elif HOTOPS_VECTOR_BYTES == 32
  return bits_as<U32>(_mm256_cvtepu8_epi32(_mm_loadl_epi64(as<__m128i_u>(from))));
#else
  const uint8_t* const bytes = as<uint8_t>(from);
  return U32{bytes[0], bytes[1], bytes[2], bytes[3]};
#endif
}

template <BlockFormat kFormat>
struct PanelBlock {
  static constexpr BlockLayout kLayout = layout_of(kFormat);
  static constexpr int kBits = kLayout.low.bits + kLayout.high.bits;
  static constexpr int kPieces = kLayout.length / kPieceLength;
  static constexpr int kScaledPieces = kLayout.factors.bits == 0 ? 1 : kPieces;  // others repeat
  static constexpr BlockPart kShift = shift_of(kFormat);
  static constexpr int kHighFactorBytes = bytes_of(kLayout.high_factors, kFormat);
  static constexpr int kFactorWords = BlockHead<kFormat>::kFactorWords;

  static constexpr int kWordBytes = 4 * kPanelColumns, kPieceBytes = kBits * kWordBytes;
  static constexpr int kShiftsAt = kLayout.scale.bits / 8 * kPanelColumns;
  static constexpr int kHighFactorsAt = kShiftsAt + kShift.bits / 8 * kPanelColumns;
  static constexpr int kFactorsAt = kHighFactorsAt + kHighFactorBytes * kPanelColumns;
  static constexpr int kNansAt = kFactorsAt + kFactorWords * kWordBytes;
  static constexpr int kCodesAt = kNansAt + has_floats(kFormat) * kPanelColumns;
  static constexpr int kBytes = kCodesAt + kPieces * kPieceBytes;
  static_assert(kBytes == packed_block_bytes(kFormat) * kPanelColumns);

  // The bits of a word of codes that lie in stored word `index`, `shift` places further up.
  struct Share {
    int shift;
    uint32_t mask;
  };
  HOTOPS_INLINE static Share share_of(int word, int index) {
    constexpr uint32_t kCode = (1 << kBits) - 1;
    if (word < kBits) return {0, word == index ? kCode * kEachByte : 0};
    const int shift = (word - kBits + 1) * kBits - index * (8 - kBits);
    if (shift <= 0 || shift >= 8) return {0, 0};
    return {shift, ((255 ^ kCode) >> shift & kCode) * kEachByte};
  }

  // From `stored(index)`, which gives a word of one column, or a vector of them.
  template <class Stored>
  HOTOPS_INLINE static auto codes(int word, Stored stored) {
    decltype(stored(0)) all{};
    HOTOPS_UNROLL
    for (int index = 0; index < kBits; ++index) {
      const Share share = share_of(word, index);
      if (share.mask != 0) all ^= stored(index) >> share.shift;
    }
    return all & ((1u << kBits) - 1) * kEachByte;
  }

  // Items of one byte leave the codes unaligned.
  template <class Word>
  HOTOPS_INLINE static Word codes_at(const std::byte* first, int word) {
    return codes(word, [=](int index) HOTOPS_INLINE_LAMBDA {
      Word stored;
      __builtin_memcpy(&stored, first + index * kWordBytes, sizeof stored);
      return stored;
    });
  }

  // One vector of the columns' items.
  template <int kItemBytes>
  HOTOPS_INLINE static U32 items_at(const std::byte* first, int vector) {
    const std::byte* const own = first + vector * kColumns * kItemBytes;
    if constexpr (kItemBytes == 1) return load_bytes_widened(own);
    using Item = std::conditional_t<kItemBytes == 2, uint16_t, uint32_t>;
    typename VectorOf<Item, sizeof(Item) * kColumns>::Type items;
    __builtin_memcpy(&items, own, sizeof items);
    return __builtin_convertvector(items, U32);
  }

  // Of each scaled piece of the block, for one vector of columns, kPanelVectors apart.
  HOTOPS_INLINE static void read_scales(ScalesOf<kFormat>* scales, const std::byte* block,
                                        int vector) {
    BlockHead<kFormat> head;
    head.scale = kLayout.scale.bits == 8    ? powers_of_two(items_at<1>(block, vector))
                 : kLayout.scale.bits == 16 ? load(as<Half>(block) + vector * kColumns)
                                            : bits_as<F32>(items_at<4>(block, vector));
    if constexpr (has_floats(kFormat)) {
      head.scale = nan_where(bits_as<U32>(items_at<1>(block + kNansAt, vector) != 0), head.scale);
    }
    head.shift = kShift.bits == 0 ? F32{} : load(as<Half>(block + kShiftsAt) + vector * kColumns);
    if constexpr (kHighFactorBytes != 0) {
      head.high_factors = items_at<kHighFactorBytes>(block + kHighFactorsAt, vector);
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kFactorWords; ++i) {
      head.factors[i] = items_at<4>(block + kFactorsAt + i * kWordBytes, vector);
    }
    ScaleReader<kFormat> reader(head);
    HOTOPS_UNROLL
    for (int piece = 0; piece < kScaledPieces; ++piece) {
      reader.read(scales[piece * kPanelVectors + vector], piece);
    }
  }
};

}  // namespace hotops::cpu::HOTOPS_ISA
