#pragma once

// The innermost loop of products with blocks. It reads a panel through a class with
//
//   kPrefetches, prefetch(address)        how it fetches what comes later
//   for_each_piece(first, pieces, visit)
//
// and each piece through one with
//
//   S, kVectors, kHasStart                its Scales, its width, and whether a zero code is not 0
//   word(vector, index)                   the column's side of the dot product
//   next_word()                           is called before each index
//   scale(vector, index)

#include "backends/cpu/quantized/kernels.h"

namespace hotops::cpu::HOTOPS_ISA {

// A piece of a vector of columns, as the dot product takes it.
template <int kParts, class S>
struct ColumnPiece {
  U32 words[kPieceWords * kParts];
  S scales;
};

template <class Dot, class S>
HOTOPS_INLINE void expand_piece(ColumnPiece<Dot::kParts, S>& piece, const U32* codes,
                                const S& scales) {
  HOTOPS_UNROLL
  for (int i = 0; i < kPieceWords * Dot::kParts; ++i) {
    piece.words[i] = Dot::part(codes[i / Dot::kParts], i % Dot::kParts);
  }
  HOTOPS_UNROLL
  for (int i = 0; i < S::kGroups + S::kHasOffset; ++i) piece.scales.of[i] = scales.of[i];
}

// Adds one piece of each row, times one of each vector of columns.
template <class Dot, int kRows, class Piece>
HOTOPS_INLINE void add_piece(F32* sums, const RoundedPiece<Dot::kParts>* rows, Piece columns) {
  using S = typename Piece::S;
  constexpr int kVectors = Piece::kVectors, kGroupWords = kPieceWords * Dot::kParts / S::kGroups;
  HOTOPS_UNROLL
  for (int group = 0; group < S::kGroups; ++group) {
    U32 dots[kRows * kVectors];
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      dots[i] = Piece::kHasStart ? splat(rows[i / kVectors].starts[group]) : U32{};
    }
    HOTOPS_UNROLL
    for (int step = 0; step < kGroupWords; ++step) {
      const int word = group * kGroupWords + step;
      columns.next_word();
      U32 words[kVectors];
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) words[i] = columns.word(i, word);
      HOTOPS_UNROLL
      for (int i = 0; i < kRows * kVectors; ++i) {
        dots[i] = Dot::add(dots[i], words[i % kVectors], splat(rows[i / kVectors].words[word]));
      }
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto& row = rows[i / kVectors];
      F32 sum = fma(to_floats(Dot::total(dots[i])), columns.scale(i % kVectors, group) * row.scale,
                    sums[i]);
      if constexpr (S::kHasOffset) sum = fma(columns.scale(i % kVectors, 1), splat(row.sum), sum);
      sums[i] = sum;
    }
  }
}

template <class Dot, class Panel, int kRows>
void multiply_tile(const Tile& tile) {
  constexpr int kSums = kRows * kPanelVectors;
  const auto given = [&](int i) HOTOPS_INLINE_LAMBDA {
    return as<F32>(tile.sums + i / kPanelVectors * tile.sums_stride) + i % kPanelVectors;
  };
  F32 own[kSums];
  F32* sums = own;
  // The integers need the registers more, and GCC would spill those.
  if constexpr (3 * kSums > kVectorRegisters) asm("" : "+r"(sums));
  HOTOPS_UNROLL
  for (int i = 0; i < kSums; ++i) sums[i] = tile.is_first ? F32{} : *given(i);
  const std::byte* rows = tile.rows;
  uintptr_t ahead = tile.ahead;
  const int64_t step = tile.step;
  Panel::for_each_piece(tile.columns, tile.pieces, [&](auto columns) HOTOPS_INLINE_LAMBDA {
    HOTOPS_UNROLL
    for (int i = 0; i < Panel::kPrefetches; ++i, ahead += step) Panel::prefetch(ahead);
    add_piece<Dot, kRows>(sums, as<RoundedPiece<Dot::kParts>>(rows), columns);
    rows = opaque(rows + kRows * sizeof(RoundedPiece<Dot::kParts>));
  });
  HOTOPS_UNROLL
  for (int i = 0; i < kSums; ++i) *given(i) = sums[i];
}

template <class Dot, class Panel>
constexpr TileKernels tile_kernels() {
  return []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return TileKernels{{multiply_tile<Dot, Panel, kIndex + 1>...}, Panel::kPrefetches};
  }(std::make_integer_sequence<int, kTileRows>{});
}

}  // namespace hotops::cpu::HOTOPS_ISA
