#pragma once

// The kernels work in pieces of 32 steps along k. They round each piece of a row of `a` to 8 bits,
// and multiply integers. All of them add up the pieces of an output in the same way.

#include "backends/cpu/quantized/rounding.h"

namespace hotops::cpu::HOTOPS_ISA {

// A tile is up to this many rows, against a panel of this many vectors of columns.
constexpr int kTileRows = 4;
constexpr int kPanelVectors = kHasManyRegisters && !kIsAvx512 ? 4 : 2;
constexpr int kPanelColumns = kPanelVectors * kColumns;

// With more rows, arithmetic takes too long for the hardware's prefetching to keep up.
constexpr int kMostStreamedRows = 2;

// Some pieces of a group of rounded rows, and the same of a panel.
struct BlockTile {
  const std::byte* rows;
  const std::byte* columns;
  int64_t pieces;
  std::byte* sums;
  int64_t sums_stride;
  bool is_first;         // or else it adds to the sums
  uintptr_t ahead;       // what it prefetches first
  int64_t step;          // from one prefetch to the next
  bool prefetches_once;  // for each piece, which only a full tile heeds
  // Up to kMostStreamedRows take several packed panels side by side, and prefetch in each.
  int streams = 1;
  int64_t stream_stride = 0, stream_sums_stride = 0;
};

struct TileKernels {
  void (*of_height[kTileRows])(const BlockTile&);
  int prefetches;  // for each piece
};

// The inner loops for one format.
struct QuantizedKernels {
  Rounding rounding;
  // Stores the products of one row with `vectors` vectors of columns, straight from their blocks.
  void (*multiply_row)(float* sums, const std::byte* rounded, Columns columns, int64_t blocks,
                       int64_t vectors);
  // Expands some blocks of the columns of a panel, with a prefetch from `ahead` on for each of
  // their cache lines.
  void (*expand)(std::byte* to, Columns columns, int64_t blocks, uintptr_t ahead, int64_t step);
  TileKernels tiles;  // for what is expanded
  int expanded_piece_bytes;
};

const QuantizedKernels& quantized_kernels(BlockFormat format, bool is_fused);

}  // namespace hotops::cpu::HOTOPS_ISA
