#pragma once

// The innermost kernel of large products: a tile of sums that stays in registers along k.

#include "backends/cpu/product/paths.h"
#include "backends/cpu/product/prefetches.h"

namespace hotops::cpu::HOTOPS_ISA {

constexpr int kTileVectors = kHasManyRegisters ? 4 : 2;

constexpr int64_t kPanelBytes = kTileVectors * kVectorBytes;

// Narrower tiles read `a` slowly enough for the hardware's own prefetcher.
constexpr bool kPrefetchesA = kIsAvx512;

// Tiles prefetch once in this many steps, in which they read a cache line of each row of `a`.
template <class Unit>
constexpr int kStepsPerPrefetch = kCacheLineBytes / sizeof(Unit);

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
  int lanes;               // of a partial tile
  Prefetches* prefetches;  // null where there is nothing to prefetch
};

// The sums of a tile, and where it has got to in its operands.
template <class Math, int kRows, int kVectors>
struct TileSums {
  using Unit = typename Math::Unit;

  HOTOPS_INLINE TileSums(const std::byte* a, int64_t a_stride, const std::byte* b, int64_t b_stride)
      : a(a), b(b), a_stride(a_stride), b_stride(b_stride) {
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[row][i] = Vec<typename Math::Sum>{};
    }
  }

  // Adds `kSteps` at a time until `a` is at `end`. A partial tile gives its `lanes`.
  template <int kSteps>
  HOTOPS_INLINE void add_until(const std::byte* end, auto... lanes) {
    for (; a != end; a += kSteps * sizeof(Unit)) {
      const std::byte* rows[kRows];
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        rows[row] = row == 0 ? a : opaque(rows[row - 1] + a_stride);
      }
      HOTOPS_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        Vec<Unit> terms[kVectors];
        HOTOPS_UNROLL
        for (int i = 0; i < kVectors; ++i)
          terms[i] = load_units<Unit>(b + i * kVectorBytes, lanes...);
        b = opaque(b + b_stride);
        HOTOPS_UNROLL
        for (int row = 0; row < kRows; ++row) {
          const Vec<Unit> factor = broadcast_unit<Unit>(rows[row] + step * sizeof(Unit));
          HOTOPS_UNROLL
          for (int i = 0; i < kVectors; ++i) {
            sums[row][i] = Math::add_product(factor, terms[i], sums[row][i]);
          }
        }
      }
    }
  }

  Vec<typename Math::Sum> sums[kRows][kVectors];
  const std::byte* a;
  const std::byte* b;
  const int64_t a_stride, b_stride;
};

template <class Math, int kRows, int kVectors, bool kIsPartial>
void multiply_tile(const Tile<typename Math::Sum>& tile) {
  using W = typename Math::Sum;
  using Unit = typename Math::Unit;
  constexpr int64_t kUnitBytes = sizeof(Unit);
  // A full narrow tile has so few multiplications a step that the loop's own work shows.
  constexpr bool kIsFullAndNarrow =
      !kHasManyRegisters && kRows == kTileRows && kVectors == kTileVectors;
  constexpr int kUnrolledSteps = kIsFullAndNarrow ? 8 : 4;
  const int lanes = tile.lanes;
  TileSums<Math, kRows, kVectors> running(tile.a, tile.a_stride, tile.b, tile.b_stride);
  const std::byte* const end = tile.a + tile.steps * kUnitBytes;
  if constexpr (kIsPartial) {
    running.template add_until<1>(end, lanes);
  } else {
    const std::byte* const unrolled_end = tile.a + (tile.steps & -kUnrolledSteps) * kUnitBytes;
    while (running.a != unrolled_end) {
      const std::byte* pause = unrolled_end;
      if (tile.prefetches != nullptr) {
        pause = running.a + lesser(kStepsPerPrefetch<Unit> * kUnitBytes, unrolled_end - running.a);
        tile.prefetches->advance();
        if constexpr (kPrefetchesA) {
          uintptr_t next = address_of(running.a) + kRows * running.a_stride;
          HOTOPS_UNROLL
          for (int row = 0; row < kRows; ++row, next += running.a_stride) prefetch_to_l2(next);
        }
      }
      running.template add_until<kUnrolledSteps>(pause);
    }
    running.template add_until<1>(end);
  }

  auto& sums = running.sums;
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
