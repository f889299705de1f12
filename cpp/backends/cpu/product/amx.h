#pragma once

// The innermost kernel of bfloat16 products with AMX: up to two by two tiles of sums, so that each
// tile that is loaded is used twice.

#include "backends/cpu/product/pack.h"
#include "backends/cpu/simd/tiles.h"

namespace hotops::cpu::HOTOPS_ISA {

constexpr int64_t kAmxColumns = kAmxRowBytes / sizeof(float);
constexpr int64_t kAmxDepth = kAmxRowBytes / sizeof(BFloat16);
constexpr int64_t kAmxSquareSide = 2 * kAmxRows;

// For `rows` in all. With more than one square, the last one still takes whole tiles.
HOTOPS_INLINE AmxConfig config_for_rows(int64_t rows) {
  return amx_config(lesser(rows, kAmxRows), lesser(greater(rows - kAmxRows, 0), kAmxRows));
}

// Copies rows of bfloat16, and pads each with zeros to whole steps.
void pack_amx_rows(std::byte* to, int64_t stride, const Region& from);

// Along k, both operands are padded with zeros to whole steps. What pads their rows and columns
// only reaches sums that nobody reads. Strides count bytes.
struct AmxSquare {
  const std::byte* a;
  int64_t a_stride;
  const std::byte* b;  // strips of kAmxColumns, each a tile for every step
  int64_t strip_stride;
  int64_t steps;
  std::byte* sums;
  int64_t sums_stride;
  bool continues;  // from the sums that are there, so how k is cut does not change the bits
};

template <bool kHasLower, bool kHasRight, class Tiles, class EachStep>
HOTOPS_INLINE void multiply_square_as(Tiles& tiles, const AmxSquare square, EachStep each_step) {
  const auto for_each_sums = [&](auto visit) HOTOPS_INLINE_LAMBDA {
    const int64_t below = kAmxRows * square.sums_stride;
    visit(tmm<0>, square.sums);
    if constexpr (kHasRight) visit(tmm<1>, square.sums + kAmxRowBytes);
    if constexpr (kHasLower) visit(tmm<2>, square.sums + below);
    if constexpr (kHasLower && kHasRight) visit(tmm<3>, square.sums + below + kAmxRowBytes);
  };
  for_each_sums([&](auto tile, std::byte* sums) HOTOPS_INLINE_LAMBDA {
    square.continues ? tiles.load(tile, sums, square.sums_stride) : tiles.zero(tile);
  });
  // Tiles are not renamed, so a load waits for the products that read its tile, and comes as late
  // as it can. `b` streams past, which leaves the first-level cache to `a`.
  for (int64_t step = 0; step < square.steps; ++step) {
    const std::byte* const a = square.a + step * kAmxRowBytes;
    const std::byte* const b = square.b + step * kAmxTileBytes;
    tiles.load(tmm<4>, a, square.a_stride);
    tiles.load_streaming(tmm<6>, b, kAmxRowBytes);
    tiles.dot_bfloat16(tmm<0>, tmm<4>, tmm<6>);
    if constexpr (kHasRight) {
      tiles.load_streaming(tmm<7>, b + square.strip_stride, kAmxRowBytes);
      tiles.dot_bfloat16(tmm<1>, tmm<4>, tmm<7>);
    }
    if constexpr (kHasLower) {
      tiles.load(tmm<5>, a + kAmxRows * square.a_stride, square.a_stride);
      tiles.dot_bfloat16(tmm<2>, tmm<5>, tmm<6>);
      if constexpr (kHasRight) tiles.dot_bfloat16(tmm<3>, tmm<5>, tmm<7>);
    }
    each_step();
  }
  for_each_sums([&](auto tile, std::byte* sums)
                    HOTOPS_INLINE_LAMBDA { tiles.store(tile, sums, square.sums_stride); });
}

// Takes as many of the rows and columns that are left as a square holds.
template <class Tiles, class EachStep>
HOTOPS_INLINE void multiply_square(Tiles& tiles, const AmxSquare& square, int64_t rows,
                                   int64_t columns, EachStep each_step) {
  if (rows > kAmxRows) {
    columns > kAmxColumns ? multiply_square_as<true, true>(tiles, square, each_step)
                          : multiply_square_as<true, false>(tiles, square, each_step);
  } else {
    columns > kAmxColumns ? multiply_square_as<false, true>(tiles, square, each_step)
                          : multiply_square_as<false, false>(tiles, square, each_step);
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
