#include "backends/cpu/packed/block_tiles.h"

#include "backends/cpu/packed/block_panels.h"
#include "backends/cpu/quantized/tile.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <BlockFormat kFormat, class Dot>
struct PackedPiece {
  using S = ScalesOf<kFormat>;
  static constexpr int kVectors = kPanelVectors;
  static constexpr bool kHasStart = zero_codes(kFormat, Dot::kFlipped) != 0;

  // Codes are loaded again for each part, unless they are looked up.
  static constexpr int kSharingParts = is_listed(kFormat) ? Dot::kParts : 1;

  HOTOPS_INLINE void next_word(int index) {
    if (index % kSharingParts == 0) first = opaque(first);
  }
  HOTOPS_INLINE U32 codes(int vector, int word) const {
    const U32 own =
        PanelBlock<kFormat>::template codes_at<U32>(first + vector * kVectorBytes, word);
    if constexpr (is_listed(kFormat)) return listed_codes<kFormat, Dot>(own);
    return own;
  }
  HOTOPS_INLINE U32 word(int vector, int index) const {
    return Dot::part(codes(vector, index / Dot::kParts), index % Dot::kParts);
  }
  HOTOPS_INLINE F32 scale(int vector, int index) const { return scales[vector].of[index]; }

  const std::byte* first;
  const S* scales;
};

template <BlockFormat kFormat>
struct PackedPiece<kFormat, FloatDot> {
  using S = ScalesOf<kFormat>;
  static constexpr int kVectors = kPanelVectors;

  HOTOPS_INLINE PackedPiece(const std::byte* first, const S* scales)
      : first(first), scales(scales) {}

  // It is called once, for all words.
  HOTOPS_INLINE void next_word(int) {
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords * kVectors; ++i)
      floats[i].set(codes(i % kVectors, i / kVectors));
  }
  HOTOPS_INLINE U32 codes(int vector, int word) const {
    return PanelBlock<kFormat>::template codes_at<U32>(first + vector * kVectorBytes, word);
  }
  HOTOPS_INLINE U32 word(int vector, int index) const {
    return floats[index / 4 * kVectors + vector][index % 4];
  }
  HOTOPS_INLINE F32 scale(int vector, int index) const { return scales[vector].of[index]; }

  const std::byte* first;
  const S* scales;
  FloatCodes floats[kPieceWords * kVectors];
};

// One copy serves every tile.
template <BlockFormat kFormat>
[[gnu::noinline]] void read_all_scales(ScalesOf<kFormat>* scales, const std::byte* block) {
  // GCC 12 can take the loop's addresses for null, and then drops the call as having no effect.
  asm volatile("" ::: "memory");
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    PanelBlock<kFormat>::read_scales(scales, block, vector);
  }
}

template <BlockFormat kFormat, class Dot>
struct PackedPanel {
  using B = PanelBlock<kFormat>;
  using BlockScales = ScalesOf<kFormat>[B::kScaledPieces * kPanelVectors];
  static constexpr bool kHasTurns = true;
  static constexpr int kPrefetches = ceil_div(B::kBytes / B::kPieces, kCacheLineBytes);

  HOTOPS_INLINE static void prefetch(uintptr_t address) { prefetch_to_l1(address); }

  HOTOPS_INLINE static void read_scales(BlockScales& scales, const std::byte* block) {
    if constexpr (B::kScaledPieces == 1) {
      HOTOPS_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) B::read_scales(scales, block, vector);
    } else {
      read_all_scales<kFormat>(scales, block);
    }
  }
  HOTOPS_INLINE static auto piece_of(const std::byte* block, const BlockScales& scales, int piece) {
    return PackedPiece<kFormat, Dot>{block + B::kCodesAt + piece * B::kPieceBytes,
                                     scales + (B::kScaledPieces == 1 ? 0 : piece * kPanelVectors)};
  }

  template <class Visit>
  HOTOPS_INLINE static void for_each_piece(const std::byte* block, int64_t pieces, Visit visit) {
    for (; pieces > 0; pieces -= B::kPieces, block += B::kBytes) {
      BlockScales scales;
      read_scales(scales, block);
      for (int piece = 0; piece < B::kPieces; ++piece) visit(piece_of(block, scales, piece));
    }
  }

  template <class Visit>
  HOTOPS_INLINE static void for_each_turn(const BlockTile& tile, Visit visit) {
    const std::byte* blocks = tile.columns;
    for (int64_t first = 0; first < tile.pieces; first += B::kPieces, blocks += B::kBytes) {
      BlockScales all[B::kPieces == 1 ? 1 : packed::kStreams];
      for (int piece = 0; piece < B::kPieces; ++piece) {
        const std::byte* block = blocks;
        for (int stream = 0; stream < tile.streams; ++stream, block += tile.stream_stride) {
          BlockScales& scales = all[B::kPieces == 1 ? 0 : stream];
          if (piece == 0) read_scales(scales, block);
          visit(piece_of(block, scales, piece), first + piece, stream);
        }
      }
    }
  }
};

template <BlockFormat kFormat, class Dot>
void expand(std::byte* to, const std::byte* panel, int64_t pieces) {
  using S = ScalesOf<kFormat>;
  auto* expanded = as<ColumnPiece<Dot::kParts, S>>(to);
  PackedPanel<kFormat, Dot>::for_each_piece(panel, pieces, [&](auto piece) HOTOPS_INLINE_LAMBDA {
    for (int vector = 0; vector < kPanelVectors; ++vector, ++expanded) {
      U32 codes[kPieceWords];
      HOTOPS_UNROLL
      for (int i = 0; i < kPieceWords; ++i) codes[i] = piece.codes(vector, i);
      expand_piece<Dot>(*expanded, codes, piece.scales[vector]);
    }
  });
}

// Expanding repays its stores sooner, the more work it is to take codes apart.
constexpr int64_t most_direct_rows(BlockFormat format) {
  if (has_floats(format) || is_listed(format)) return kTileRows;
  return dot_bits(format) == 8 ? INT64_MAX : dot_bits(format) == 4 ? 16 : 8;
}

template <BlockFormat kFormat, class Dot>
constexpr PackedLoops kLoops = {tile_kernels<Dot, PackedPanel<kFormat, Dot>>(),
                                expand<kFormat, Dot>, most_direct_rows(kFormat)};

}  // namespace

const PackedLoops& packed_loops(BlockFormat format, bool is_fused) {
  return *visit_format(format, [=]<BlockFormat kFormat>(ops::FormatTag<kFormat>) {
    return is_fused ? &kLoops<kFormat, DotOf<kFormat, true>>
                    : &kLoops<kFormat, DotOf<kFormat, false>>;
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
