#pragma once

// The scales of the pieces of blocks, with a lane for each column.

#include "backends/cpu/quantized/codes.h"

namespace hotops::cpu::HOTOPS_ISA {

using ops::FactorKind;

// How a piece's integers become floats: with a scale for each of its groups, and perhaps an offset.
template <int kGroupCount, bool kWithOffset>
struct Scales {
  static constexpr int kGroups = kGroupCount;
  static constexpr bool kHasOffset = kWithOffset;
  static constexpr int kCount = kGroups * (1 + kHasOffset);

  // Without offsets it is that of the scale, which is then not used.
  HOTOPS_INLINE static int offset_index(int group) { return kHasOffset * kGroups + group; }

  F32 of[kCount];
};

// The offset or the zero point.
constexpr BlockPart shift_of(BlockFormat format) {
  const BlockLayout layout = layout_of(format);
  return layout.offset.bits != 0 ? layout.offset : layout.zero_point;
}

constexpr int bytes_of(BlockPart part, BlockFormat format) {
  return part.bits == 0 ? 0 : block_length(format) / part.serves * part.bits / 8;
}

template <BlockFormat kFormat>
using ScalesOf = Scales<layout_of(kFormat).factors.serves == kPieceLength / 2 ? 2 : 1,
                        shift_of(kFormat).bits != 0>;

HOTOPS_INLINE F32 to_floats(I32 numbers) { return __builtin_convertvector(numbers, F32); }

HOTOPS_INLINE F32 nan_where(U32 mask, F32 scales) {
  return bits_as<F32>(bits_as<U32>(scales) | mask);
}

// 2^(e - 128), which for 0 and 1 is subnormal.
HOTOPS_INLINE F32 powers_of_two(U32 exponents) {
  return bits_as<F32>(
      max(bits_as<I32>((exponents + 1) << 21), bits_as<I32>((exponents - 1) << 23)));
}

// What a block has besides its codes.
template <BlockFormat kFormat>
struct BlockHead {
  static constexpr int kFactorWords = bytes_of(layout_of(kFormat).factors, kFormat) / 4;

  F32 scale, shift;
  U32 high_factors, factors[kFactorWords + 1];
};

// Gives the scales of a block's pieces, in their order.
template <BlockFormat kFormat>
class ScaleReader {
  using S = ScalesOf<kFormat>;
  static constexpr BlockLayout kLayout = layout_of(kFormat);
  static constexpr FactorKind kKind = kLayout.factor_kind;
  // Split factors of two groups are first joined into signed bytes, of four times their size.
  static constexpr bool kJoins = kKind == FactorKind::kSplit && S::kGroups == 2;

 public:
  HOTOPS_INLINE explicit ScaleReader(const BlockHead<kFormat>& head)
      : head_(head), d_(head.scale), m_(head.shift) {
    if constexpr (kLayout.zero_point.bits != 0) {
      static_assert(kKind == FactorKind::kNone);
      m_ *= -d_;
    } else if constexpr (kKind == FactorKind::kPairs) {
      m_ = -m_, a_ = head.factors[0], b_ = head.factors[1];
    } else if constexpr (kKind == FactorKind::kNibblePairs) {
      m_ = -m_;
    } else if constexpr (kJoins) {
      static_assert(kLayout.factors.run == 8 && kLayout.high_factors.run == 4);
      d_ *= 0.25f;
    }
  }

  HOTOPS_INLINE void read(S& scales, int piece) {
    if constexpr (kKind == FactorKind::kSigned || kJoins) {
      static_assert(S::kGroups == 2 && !S::kHasOffset);
      if (piece % 2 == 0) a_ = signed_factors(piece / 2);
      const U32 pair = a_ << (piece % 2 == 0 ? 16 : 0);
      scales.of[0] = d_ * to_floats(bits_as<I32>(pair << 8) >> 24);
      scales.of[1] = d_ * to_floats(bits_as<I32>(pair) >> 24);
    } else if constexpr (kKind == FactorKind::kSplit) {
      static_assert(!S::kHasOffset && kLayout.factors.run == 1 && kLayout.high_factors.run == 1);
      const U32 factor =
          (head_.factors[0] >> 4 * piece & 15) | (head_.high_factors << 4 >> 2 * piece & 48);
      scales.of[0] = d_ * to_floats(bits_as<I32>(factor) - 32);
    } else if constexpr (kKind == FactorKind::kNibblePairs) {
      static_assert(S::kGroups == 2 && S::kHasOffset);
      HOTOPS_UNROLL
      for (int i = 0; i < 4; ++i) {
        const U32 factor = head_.factors[piece / 2] >> (piece % 2 * 16 + 4 * i) & 15;
        scales.of[i % 2 * 2 + i / 2] = (i % 2 == 0 ? d_ : m_) * to_floats(bits_as<I32>(factor));
      }
    } else if constexpr (kKind == FactorKind::kPairs) {
      static_assert(S::kGroups == 1 && S::kHasOffset);
      if (piece == 4) {
        a_ = nibbles(head_.factors[2], 0) | (head_.factors[0] >> 2 & 48 * kEachByte);
        b_ = nibbles(head_.factors[2], 1) | (head_.factors[1] >> 2 & 48 * kEachByte);
      }
      scales.of[0] = d_ * to_floats(bits_as<I32>(a_ & 63));
      scales.of[1] = m_ * to_floats(bits_as<I32>(b_ & 63));
      a_ >>= 8, b_ >>= 8;
    } else {
      static_assert(kKind == FactorKind::kNone, "these factors have no reader");
      scales.of[0] = d_;
      if constexpr (S::kHasOffset) scales.of[1] = m_;
    }
    if constexpr (S::kHasOffset && zero_code(kFormat) != kLayout.zero) {
      static_assert(S::kGroups == 1);
      scales.of[1] += (zero_code(kFormat) - kLayout.zero) * scales.of[0];
    }
  }

 private:
  HOTOPS_INLINE U32 signed_factors(int word) const {
    if constexpr (!kJoins) return head_.factors[word];
    const U32 high = head_.high_factors << (6 - 2 * word) & 192 * kEachByte;
    return (nibbles(head_.factors[word % 2], word / 2) << 2 | high) ^ 128 * kEachByte;
  }

  const BlockHead<kFormat>& head_;
  F32 d_, m_;
  U32 a_{}, b_{};  // a byte for each factor
};

}  // namespace hotops::cpu::HOTOPS_ISA
