#pragma once

// The innermost kernel of large products: a tile of sums that stays in registers along k.

#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

constexpr int kTileRows = product::kRowGrain;
constexpr int kTileVectors = kHasManyRegisters ? 4 : 2;

// Tiles prefetch once in this many steps, in which they read a cache line of each row of `a`.
template <class Unit>
constexpr int kStepsPerPrefetch = kCacheLineBytes / sizeof(Unit);

// Walks over the part of `b` that is packed next, so that it arrives while tiles are computing.
struct Lookahead {
  uintptr_t run;  // a run is a dense row or column
  int64_t run_bytes, run_stride, runs_left;
  int64_t offset;
  int64_t lines_at_once;

  HOTOPS_INLINE void advance() {
    if (runs_left == 0) return;
    int64_t next = offset;
    for (int64_t i = 0; i < lines_at_once; ++i) {
      prefetch_to_l2(run + next);
      next += kCacheLineBytes;
      if (next >= run_bytes) {
        next = 0;
        run += run_stride;
        if (--runs_left == 0) break;
      }
    }
    offset = next;
  }
};

// to = scale * (a @ b + earlier). Strides count bytes, and `steps` counts units.
template <class W>
struct Tile {
  const std::byte* a;
  int64_t a_stride;
  const std::byte* b;
  int64_t b_stride;
  int64_t steps;
  const std::byte* earlier;  // may be null
  int64_t earlier_stride;
  std::byte* to;
  int64_t to_stride;
  W scale;
  int lanes;             // of a partial tile
  Lookahead* lookahead;  // null where everything is in cache
};

template <class Math, int kRows, int kVectors, bool kIsPartial>
void multiply_tile(const Tile<typename Math::Sum>& tile) {
  using W = typename Math::Sum;
  using Unit = typename Math::Unit;
  const int64_t a_stride = tile.a_stride, b_stride = tile.b_stride, steps = tile.steps;
  const int lanes = tile.lanes;
  Vec<W> sums[kRows][kVectors];
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[row][i] = Vec<W>{};
  }

  for (int64_t step = 0; step < steps;) {
    int64_t end = steps;
    if (tile.lookahead != nullptr) {
      end = lesser(steps, step + kStepsPerPrefetch<Unit>);
      tile.lookahead->advance();
      uintptr_t next_a = address_of(tile.a) + kRows * a_stride + step * sizeof(Unit);
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row, next_a += a_stride) prefetch_to_l2(next_a);
    }
    do {
      const std::byte* const b_row = tile.b + step * b_stride;
      Vec<Unit> b[kVectors];
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        if constexpr (kIsPartial)
          b[i] = load(as<Unit>(b_row), lanes);
        else
          b[i] = load_units<Unit>(b_row + i * kVectorBytes);
      }
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Vec<Unit> a = broadcast_unit<Unit>(tile.a + row * a_stride + step * sizeof(Unit));
        HOTOPS_UNROLL
        for (int i = 0; i < kVectors; ++i) sums[row][i] = Math::add_product(a, b[i], sums[row][i]);
      }
    } while (++step < end);
  }

  if (tile.earlier != nullptr) {
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const W* const earlier = as<W>(tile.earlier + row * tile.earlier_stride);
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[row][i] += load(earlier + i * kLanes<W>);
    }
  }
  const Vec<W> scale = splat(tile.scale);
  std::byte* const first_to = tile.to;
  const int64_t to_stride = tile.to_stride;
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    W* const to = as<W>(first_to + row * to_stride);
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (kIsPartial)
        store(to, scale * sums[row][i], lanes);
      else
        store(to + i * kLanes<W>, scale * sums[row][i]);
    }
  }
}

template <class W>
using TileKernel = void (*)(const Tile<W>&);

template <class Math, int... kIndex>
HOTOPS_INLINE TileKernel<typename Math::Sum> find_tile(int64_t index,
                                                       std::integer_sequence<int, kIndex...>) {
  // Pairs are always packed, and so padded to whole vectors.
  static constexpr TileKernel<typename Math::Sum> kKernels[] = {
      multiply_tile<Math, kIndex % kTileRows + 1, greater(1, kIndex / kTileRows),
                    (kIndex < kTileRows && Math::kTerms == 1)>...};
  return kKernels[index];
}

// With 0 whole vectors, the tile is a partial one.
template <class Math>
HOTOPS_INLINE TileKernel<typename Math::Sum> tile_kernel(int64_t rows, int64_t vectors) {
  return find_tile<Math>(vectors * kTileRows + rows - 1,
                         std::make_integer_sequence<int, kTileRows*(kTileVectors + 1)>{});
}

}  // namespace hotops::cpu::HOTOPS_ISA
