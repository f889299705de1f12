#pragma once

#include "backends/simt/layout/index_map.h"
#include "backends/simt/layout/strided.h"
#include "backends/simt/packed/layout.h"
#include "backends/simt/quantized/storage.h"
#include "ops/product.h"

namespace hotops::simt::quantized {

// Consecutive rows that meet one weight.
struct RowTile {
  int64_t first;
  int64_t expert;  // or -1, for rows that give zeros
  int count;
};

// Where a row starts: in bytes for the input, and in elements for the others.
enum RowPlace { kInInput, kInBias, kInOut, kInResidual, kRowPlaces };
using RowPlaces = Offsets<kRowPlaces>;

// `input` has dense, aligned rows of whole pieces, and so has `weights` unless it is in panels.
struct ProductParams {
  const char *input, *weights;
  const void *bias, *residual;
  void* out;
  DType dtype, bias_dtype, residual_dtype, out_dtype;
  ops::Gate gate;
  bool is_in_panels, has_out_packs;
  Storage storage;
  packed::Panels panels;
  int64_t n, pieces;
  int64_t columns;  // of `out`: half of `n` under a gate
  IndexMap<kRowPlaces> rows;
  int64_t weight_stride, expert_stride;              // in bytes
  int64_t bias_stride, residual_stride, out_stride;  // along a row
  int64_t bias_expert_stride;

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
  int64_t first_block;  // of this launch. The pipelined kernel has no registers for a loop
  int width;            // of the threads that share the sums of a few rows

  // How many groups of 32 threads have different columns, and how many share the terms of each.
  int across_log2, deep_log2;
  // Of the pipelined kernel's shared memory: all of a stage, a depth's share, and a warp's.
  int stages, stage_bytes, input_bytes, weight_bytes;
};

constexpr int kListingThreads = 128;
// Fills `listed`, with a thread for each entry. Those left over have no rows.
Kernel<ProductParams> listing_kernel();

// The next three know no gate and no residual.

// Takes tiles of 1 or kFewRows rows, as the kernel in product/few_rows_kernel.h does. Blocks are
// not in panels.
constexpr int kFewRows = 4;
Kernel<ProductParams> few_rows_kernel(Storage storage, int tile_rows);
// Only the commonest formats are worth compiling it for kFewRows, since packed blocks go elsewhere.
constexpr bool has_few_rows_kernel(BlockFormat format) {
  return format == BlockFormat::kQ8_0 || format == BlockFormat::kQ4_0 ||
         format == BlockFormat::kQ4_K || format == BlockFormat::kQ5_K ||
         format == BlockFormat::kQ6_K;
}

constexpr int kTileThreads = 256, kTileRows = 64, kWideTileColumns = 128;
Kernel<ProductParams> tile_kernel();
// For blocks that are not in panels. It rounds weights to the dtype of the input.
Kernel<ProductParams> tensor_core_kernel(DType dtype);

// Takes tiles of 1 or kFewRows rows, by panels. Each 32 threads have that many rows of the weight.
constexpr int kPackedRowsThreads = 256, kPackedRowsColumns = 16;
Kernel<ProductParams> packed_rows_kernel(int tile_rows);

// Whether the kernels for tensor cores can run on inputs of that dtype.
bool has_tensor_cores(DType dtype, int generation);

// Takes floats of the input's dtype, or panels, which it rounds to that dtype. With panels, a gate
// must part the weight between two of them. There is a kernel for tiles of up to kLeastRows, and
// one for up to kMostRows, which skips kSkippedRows at a time where a tile has fewer.
constexpr int kLeastRows = 16, kMostRows = 128, kSkippedRows = 32;
constexpr int kMostWarps = 8, kWarpWeights = 32, kFewestStages = 2, kMostStages = 4;
constexpr int kFloatStep = 64, kInterleavedBytes = 128;
// A warp's sums go through that much shared memory, in floats.
constexpr int kFinishedRows = 16, kFinishedPitch = kWarpWeights + 4;
Kernel<ProductParams> pipelined_kernel(DType dtype, bool is_packed, int tile_rows);

}  // namespace hotops::simt::quantized
