#pragma once

// The innermost loop of products with blocks. It reads a panel through a class with
//
//   kPrefetches, prefetch(address)        how it fetches what comes later
//   for_each_piece(first, pieces, visit)
//   kHasTurns, for_each_turn(tile, visit) if it can read several streams
//
// and each piece through one with
//
//   S, kVectors, kHasStart                its Scales, its width, and whether a zero code is not 0
//   word(vector, index)                   the column's side of the dot product
//   next_word(index)                      is called before each index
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
  if constexpr (std::is_same_v<Dot, FloatDot>) {
    FloatCodes floats[kPieceWords];
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords; ++i) floats[i].set(codes[i]);
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceLength; ++i) piece.words[i] = floats[i / 4][i % 4];
  } else {
    HOTOPS_UNROLL
    for (int i = 0; i < kPieceWords * Dot::kParts; ++i) {
      piece.words[i] = Dot::part(codes[i / Dot::kParts], i % Dot::kParts);
    }
  }
  HOTOPS_UNROLL
  for (int i = 0; i < S::kCount; ++i) piece.scales.of[i] = scales.of[i];
}

// Adds the integer sums of one group of a piece. Every kernel does it so, and in the order of k.
template <class S>
HOTOPS_INLINE F32 add_scaled(F32 sum, I32 dot, F32 scale, F32 offset, F32 row_scale, F32 row_sum) {
  sum = fma(to_floats(dot), scale * row_scale, sum);
  return S::kHasOffset ? fma(offset, row_sum, sum) : sum;
}

// Adds one piece of each row, times one of each vector of columns, to that row's `sums`.
template <class Dot, int kRows, class Piece>
  requires(!std::is_same_v<Dot, FloatDot>)
HOTOPS_INLINE void add_piece(F32* const* sums, const RoundedPiece<Dot::kParts>* rows,
                             Piece columns) {
  using S = typename Piece::S;
  constexpr int kVectors = Piece::kVectors, kGroupWords = kPieceWords * Dot::kParts / S::kGroups;
  HOTOPS_UNROLL
  for (int group = 0; group < S::kGroups; ++group) {
    U32 dots[kRows][kVectors] = {};
    HOTOPS_UNROLL
    for (int step = 0; step < kGroupWords; ++step) {
      const int word = group * kGroupWords + step;
      columns.next_word(word);
      U32 words[kVectors];
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) words[i] = columns.word(i, word);
      // A row's terms are added only once the next row's are under way, which gains 5% on Zen 3.
      decltype(Dot::term(U32{}, U32{})) terms[kRows][kVectors];
      HOTOPS_UNROLL
      for (int next = 0; next <= kRows; ++next) {
        HOTOPS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          if (next < kRows) terms[next][i] = Dot::term(words[i], splat(rows[next].words[word]));
        }
        if (next == 0) continue;
        const int row = next - 1;
        const U32 start = Piece::kHasStart ? splat(rows[row].starts[group]) : U32{};
        HOTOPS_UNROLL
        for (int i = 0; i < kVectors; ++i) {
          dots[row][i] = Dot::add(step == 0 ? start : dots[row][i], terms[row][i]);
        }
      }
    }
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const F32 scale = splat(rows[row].scale);
      const F32 row_sum = splat(rows[row].template sum_for<S>(group));
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        sums[row][i] =
            add_scaled<S>(sums[row][i], Dot::total(dots[row][i]), columns.scale(i, group),
                          columns.scale(i, S::offset_index(group)), scale, row_sum);
      }
    }
  }
}

// Each half of a piece of floats is one chain of additions. Few rows run the two side by side.
template <class Dot, int kRows, class Piece>
  requires std::is_same_v<Dot, FloatDot>
HOTOPS_INLINE void add_piece(F32* const* sums, const RoundedPiece<Dot::kParts>* rows,
                             Piece columns) {
  constexpr int kVectors = Piece::kVectors, kHalf = kPieceLength / 2, kSums = kRows * kVectors;
  constexpr int kChains = 4 * kSums <= kVectorRegisters ? 2 : 1;
  columns.next_word(0);
  HOTOPS_UNROLL
  for (int first = 0; first < kPieceLength; first += kChains * kHalf) {
    F32 dots[kChains * kSums] = {};
    HOTOPS_UNROLL
    for (int step = 0; step < kChains * kHalf; ++step) {
      const int chain = step % kChains, index = first + chain * kHalf + step / kChains;
      F32 words[kVectors];
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) words[i] = bits_as<F32>(columns.word(i, index));
      HOTOPS_UNROLL
      for (int i = 0; i < kSums; ++i) {
        const F32 term = splat(bits_as<float>(rows[i / kVectors].words[index]));
        F32& dot = dots[chain * kSums + i];
        dot = bits_as<F32>(
            in_order(bits_as<U32>(Fused<float>::add_product(words[i % kVectors], term, dot))));
      }
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kChains * kSums; ++i) {
      F32& sum = sums[i % kSums / kVectors][i % kVectors];
      sum = fma(dots[i], columns.scale(i % kVectors, 0) * kFloatCodeShrinkage, sum);
    }
  }
}

template <class Dot, class Panel, int kRows>
void multiply_tile(const BlockTile& tile) {
  // Where registers are short the sums stay in memory, since GCC would spill the integers instead.
  constexpr bool kHoldsSums = 4 * kRows * kPanelVectors <= kVectorRegisters;
  F32 held[kRows][kPanelVectors];
  F32 *given[kRows], *sums[kRows];
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    given[row] = as<F32>(tile.sums + row * tile.sums_stride);
    sums[row] = kHoldsSums ? held[row] : given[row];
  }
  const auto for_each_sum = [](auto visit) HOTOPS_INLINE_LAMBDA {
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) visit(i / kPanelVectors, i % kPanelVectors);
  };
  if (tile.is_first) {
    for_each_sum([&](int row, int i) HOTOPS_INLINE_LAMBDA { sums[row][i] = F32{}; });
  } else if (kHoldsSums) {
    for_each_sum([&](int row, int i) HOTOPS_INLINE_LAMBDA { held[row][i] = given[row][i]; });
  }
  const std::byte* rows = tile.rows;
  uintptr_t ahead = tile.ahead;
  const int64_t step = tile.step;
  const bool prefetches_once = kRows == kTileRows && tile.prefetches_once;
  Panel::for_each_piece(tile.columns, tile.pieces, [&](auto columns) HOTOPS_INLINE_LAMBDA {
    Panel::prefetch(ahead);
    ahead += step;
    if (!prefetches_once) {
      HOTOPS_UNROLL
      for (int i = 1; i < Panel::kPrefetches; ++i, ahead += step) Panel::prefetch(ahead);
    }
    add_piece<Dot, kRows>(sums, as<RoundedPiece<Dot::kParts>>(rows), columns);
    rows = opaque(rows + kRows * sizeof(RoundedPiece<Dot::kParts>));
  });
  if (kHoldsSums) {
    for_each_sum([&](int row, int i) HOTOPS_INLINE_LAMBDA { given[row][i] = held[row][i]; });
  }
}

// The streams take turns piece by piece. Longer turns read no faster than one stream does.
template <class Dot, class Panel, int kRows>
void multiply_streams(const BlockTile& given) {
  const BlockTile tile = given;
  const int64_t row_stride = tile.sums_stride / sizeof(F32);
  for (int stream = 0; tile.is_first && stream < tile.streams; ++stream) {
    F32* const sums = as<F32>(tile.sums + stream * tile.stream_sums_stride);
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      sums[i / kPanelVectors * row_stride + i % kPanelVectors] = F32{};
    }
  }
  Panel::for_each_turn(tile, [&](auto columns, int64_t piece, int stream) HOTOPS_INLINE_LAMBDA {
    const uintptr_t ahead =
        tile.ahead + piece * Panel::kPrefetches * tile.step + stream * tile.stream_stride;
    HOTOPS_UNROLL
    for (int i = 0; i < Panel::kPrefetches; ++i) Panel::prefetch(ahead + i * tile.step);
    F32* sums[kRows];
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      sums[row] = as<F32>(tile.sums + stream * tile.stream_sums_stride) + row * row_stride;
    }
    using Rounded = RoundedPiece<Dot::kParts>;
    add_piece<Dot, kRows>(sums, as<Rounded>(opaque(tile.rows + piece * kRows * sizeof(Rounded))),
                          columns);
  });
}

template <class Dot, class Panel, int kRows>
constexpr auto tile_kernel() {
  if constexpr (kRows <= kMostStreamedRows && requires { Panel::kHasTurns; }) {
    return multiply_streams<Dot, Panel, kRows>;
  } else {
    return multiply_tile<Dot, Panel, kRows>;
  }
}

template <class Dot, class Panel>
constexpr TileKernels tile_kernels() {
  return []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return TileKernels{{tile_kernel<Dot, Panel, kIndex + 1>()...}, Panel::kPrefetches};
  }(std::make_integer_sequence<int, kTileRows>{});
}

}  // namespace hotops::cpu::HOTOPS_ISA
