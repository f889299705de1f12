#pragma once

// A panel of blocks takes exactly the bytes of its source. For each block along k it has the
// columns' scales, their offsets, the words of their factors, and then their codes by pieces. A
// vector has one word of each of its columns, and the panel's vectors take turns.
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

template <BlockFormat kFormat>
struct PanelBlock {
  static constexpr BlockLayout kLayout = layout_of(kFormat);
  static constexpr int kBits = kLayout.low.bits + kLayout.high.bits;
  static constexpr int kPieces = kLayout.length / kPieceLength;
  static constexpr int kFactorWords =
      kLayout.factors.bits == 0
          ? 0
          : kLayout.length / kLayout.factors.serves * kLayout.factors.bits / 32;

  static constexpr int kWordBytes = 4 * kPanelColumns, kPieceBytes = kBits * kWordBytes;
  static constexpr int kOffsetsAt = 2 * kPanelColumns;
  static constexpr int kFactorsAt = kOffsetsAt + kLayout.offset.bits / 8 * kPanelColumns;
  static constexpr int kCodesAt = kFactorsAt + kFactorWords * kWordBytes;
  static constexpr int kBytes = kCodesAt + kPieces * kPieceBytes;
  static_assert(kBytes == kLayout.bytes * kPanelColumns);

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

  template <class Word>
  HOTOPS_INLINE static Word codes_at(const std::byte* first, int word) {
    return codes(word, [=](int index)
                           HOTOPS_INLINE_LAMBDA { return *as<Word>(first + index * kWordBytes); });
  }

  // Of each piece of the block, for one vector of columns, kPanelVectors apart.
  HOTOPS_INLINE static void read_scales(ScalesOf<kFormat>* scales, const std::byte* block,
                                        int vector) {
    U32 factors[kFactorWords + 1];
    HOTOPS_UNROLL
    for (int i = 0; i < kFactorWords; ++i) {
      factors[i] = as<U32>(block + kFactorsAt + i * kWordBytes)[vector];
    }
    const F32 d = load(as<Half>(block) + vector * kColumns);
    const F32 m =
        kLayout.offset.bits == 0 ? F32{} : load(as<Half>(block + kOffsetsAt) + vector * kColumns);
    ScaleReader<kFormat> reader(d, m, factors);
    HOTOPS_UNROLL
    for (int piece = 0; piece < kPieces; ++piece) {
      reader.read(scales[piece * kPanelVectors + vector], piece);
    }
  }
};

}  // namespace hotops::cpu::HOTOPS_ISA
