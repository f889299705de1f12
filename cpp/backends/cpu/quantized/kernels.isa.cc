#include "backends/cpu/quantized/kernels.h"

#include "backends/cpu/quantized/four_blocks.h"
#include "backends/cpu/quantized/tile.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <int kParts, class Scaling, int kWidth, bool kWithStart>
struct ExpandedPiece {
  using S = Scaling;
  static constexpr int kVectors = kWidth;
  static constexpr bool kHasStart = kWithStart;

  HOTOPS_INLINE void next_word(int) {}
  HOTOPS_INLINE U32 word(int vector, int index) const { return first[vector].words[index]; }
  HOTOPS_INLINE F32 scale(int vector, int index) const { return first[vector].scales.of[index]; }

  const ColumnPiece<kParts, S>* first;
};

template <int kParts, class S, bool kHasStart>
struct ExpandedPanel {
  static constexpr int kPrefetches = kPanelColumns / 4;

  HOTOPS_INLINE static void prefetch(uintptr_t address) { prefetch_to_l2(address); }

  template <class Visit>
  HOTOPS_INLINE static void for_each_piece(const std::byte* first, int64_t pieces, Visit visit) {
    const auto* piece = as<ColumnPiece<kParts, S>>(first);
    for (; pieces > 0; --pieces, piece += kPanelVectors) {
      visit(ExpandedPiece<kParts, S, kPanelVectors, kHasStart>{piece});
    }
  }
};

constexpr int64_t kPrefetchBytes = 2048;
// Columns that start cold are fetched in order first, if they fit the first-level cache with ease.
constexpr int64_t kMostBytesFetchedFirst = 16 << 10;

// Each piece reads a little of several columns, which the hardware does not see as one stream.
template <BlockFormat kFormat>
HOTOPS_INLINE void prefetch_piece(uintptr_t& ahead) {
  constexpr int kBytes = kColumns * block_bytes(kFormat) * kPieceLength / block_length(kFormat);
  // Zen 3 seems to drop prefetches that outrun its memory, as q8_0's do. Asking twice gains a
  // fifth.
  constexpr bool kAsksTwice = kFormat == BlockFormat::kQ8_0 && kVectorBytes == 32;
  HOTOPS_UNROLL
  for (int line = 0; line < kBytes; line += kCacheLineBytes) {
    if (kAsksTwice) prefetch_to_l1(ahead + line - kPrefetchBytes);
    prefetch_to_l1(ahead + line + (kAsksTwice ? kPrefetchBytes : 0));
  }
  ahead += kBytes;
}

template <BlockFormat kFormat, class Dot>
void multiply_row(float* sums, const std::byte* rounded, Columns columns, int64_t blocks,
                  int64_t vectors) {
  using S = ScalesOf<kFormat>;
  constexpr int kCodes = 1 << dot_bits(kFormat), kZero = zero_code(kFormat);
  constexpr bool kHasStart = zero_codes(kFormat, Dot::kFlipped) != 0;
  constexpr int kReach = 16 * S::kGroups;  // of a code from its zero, if sums have 16 bits
  static_assert(!Dot::kSumsInPairs || (kZero <= kReach && kCodes - kZero <= kReach));
  if (const int64_t bytes = kColumns * columns.stride; bytes <= kMostBytesFetchedFirst) {
    for (int64_t line = 0; line < bytes + kPrefetchBytes; line += kCacheLineBytes) {
      prefetch_to_l1(address_of(columns.first) + line);
    }
  }
  for (; vectors > 0; --vectors, sums += kColumns) {
    F32 sum{};
    F32* const row_sums = &sum;
    const auto* row = as<RoundedPiece<Dot::kParts>>(rounded);
    Columns next = columns;
    columns.first += kColumns * columns.stride;
    uintptr_t ahead = address_of(columns.first) + kPrefetchBytes;
    const auto prefetch = [&]() HOTOPS_INLINE_LAMBDA { prefetch_piece<kFormat>(ahead); };
    int64_t left = blocks;
#if HOTOPS_VECTOR_BYTES == 64
    if constexpr (kFormat == BlockFormat::kQ4_0 && std::is_same_v<Dot, FusedDot>) {
      for (; left >= 4; left -= 4, row += 4, next.first += 4 * block_bytes(kFormat)) {
        sum = FourBlocks(row).add_to(sum, next, prefetch);
      }
    }
#endif
    for (; left > 0; --left, next.first += block_bytes(kFormat)) {
      for_each_piece<kFormat, Dot>(next, [&](const U32* codes,
                                             const S& scales) HOTOPS_INLINE_LAMBDA {
        prefetch();
        ColumnPiece<Dot::kParts, S> piece;
        expand_piece<Dot>(piece, codes, scales);
        add_piece<Dot, 1>(&row_sums, row++, ExpandedPiece<Dot::kParts, S, 1, kHasStart>{&piece});
      });
    }
    store(sums, sum);
  }
}

template <BlockFormat kFormat, class Dot>
void expand(std::byte* to, Columns columns, int64_t blocks, uintptr_t ahead, int64_t step) {
  using S = ScalesOf<kFormat>;
  constexpr int kBytes =
      kPanelColumns * block_bytes(kFormat) * kPieceLength / block_length(kFormat);
  constexpr int kLines = ceil_div(kBytes, kCacheLineBytes * kPanelVectors);
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    auto* piece = as<ColumnPiece<Dot::kParts, S>>(to) + vector;
    Columns next{columns.first + vector * kColumns * columns.stride, columns.stride};
    for (int64_t block = 0; block < blocks; ++block) {
      for_each_piece<kFormat, Dot>(next,
                                   [&](const U32* codes, const S& scales) HOTOPS_INLINE_LAMBDA {
                                     HOTOPS_UNROLL
                                     for (int i = 0; i < kLines; ++i, ahead += step)
                                       prefetch_to_l2(ahead);
                                     expand_piece<Dot>(*piece, codes, scales);
                                     piece += kPanelVectors;
                                   });
      next.first += block_bytes(kFormat);
    }
  }
}

template <BlockFormat kFormat, class Dot>
constexpr QuantizedKernels kKernels = {
    .rounding = kRounding<kFormat, Dot>,
    .multiply_row = multiply_row<kFormat, Dot>,
    .expand = expand<kFormat, Dot>,
    .tiles = tile_kernels<Dot, ExpandedPanel<Dot::kParts, ScalesOf<kFormat>,
                                             zero_codes(kFormat, Dot::kFlipped) != 0>>(),
    .expanded_piece_bytes = kPanelVectors * sizeof(ColumnPiece<Dot::kParts, ScalesOf<kFormat>>)};

}  // namespace

const QuantizedKernels& quantized_kernels(BlockFormat format, bool is_fused) {
  return *visit_format(format, [=]<BlockFormat kFormat>(ops::FormatTag<kFormat>) {
    return is_fused ? &kKernels<kFormat, DotOf<kFormat, true>>
                    : &kKernels<kFormat, DotOf<kFormat, false>>;
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
