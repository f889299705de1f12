#pragma once

#include "backends/simt/layout/index_map.h"
#include "backends/simt/layout/strided.h"
#include "backends/simt/quantized/storage.h"

namespace hotops::simt::quantized {

// Consecutive rows that meet one weight.
struct RowTile {
  int64_t first;
  int64_t expert;  // or -1, for rows that give zeros
  int count;
};

// `input` and `weights` have dense, aligned rows of whole pieces.
struct ProductParams {
  const char *input, *weights;
  const void* bias;
  void* out;
  DType dtype, bias_dtype, out_dtype;
  Storage storage;
  int64_t n, pieces;
  IndexMap<3> rows;                      // bytes into `input`, and elements into `bias` and `out`
  int64_t weight_stride, expert_stride;  // in bytes
  int64_t bias_stride, out_stride;       // along a row

  Strided offsets;  // without them, all rows meet the first weight
  int64_t experts;
  RowTile* listed;  // if there are offsets, and a tile has room for several rows
  int tile_rows_log2;
  int64_t row_tiles;

  // Blocks take a band of row tiles by each tile of columns in turn, so that both stay in the
  // cache.
  int band_log2;
  Divisor column_tiles;
  int64_t blocks;
  int width;  // of the threads that share the sums of a few rows
};

constexpr int kListingThreads = 128;
// Fills `listed`, with a thread for each entry. Those left over have no rows.
Kernel<ProductParams> listing_kernel();

// Takes tiles of 1 or kFewRows rows, as the kernel in product/few_rows_kernel.h does.
constexpr int kFewRows = 4;
Kernel<ProductParams> few_rows_kernel(Storage storage, int tile_rows);

constexpr int kTileThreads = 256, kTileRows = 64, kWideTileColumns = 128;
Kernel<ProductParams> tile_kernel();
// Rounds weights to the dtype of the input. It is null where there are no tensor cores for that.
Kernel<ProductParams> tensor_core_kernel(DType dtype, int generation);

}  // namespace hotops::simt::quantized
