#include "backends/simt/product/tile_row.cuh"
#include "backends/simt/quantized/pieces.cuh"
#include "backends/simt/quantized/tiles.cuh"

namespace hotops::simt::quantized {
namespace {

using product::kFewRowsThreads;
using product::kTileColumns;
using product::TileRow;

__device__ __forceinline__ float add_products(float sum, const Octet& a, const Octet& b) {
#pragma unroll
  for (int i = 0; i < kOctet; ++i) sum = fmaf(a.items[i], b.items[i], sum);
  return sum;
}

// Codes meet the input as they are, and an octet's sum is scaled once. With an offset, an infinite
// input would then give NaN where the float product does not.
template <class Weights>
constexpr bool kScalesSums = Weights::kHasScale && !Weights::kHasOffset;

template <class Weights>
__device__ __forceinline__ void add_octet(TileRow& sums, const Octet& input,
                                          const Weights (&weights)[kTileColumns],
                                          const Octet (&codes)[kTileColumns], int octet) {
#pragma unroll
  for (int column = 0; column < kTileColumns; ++column) {
    float& sum = sums.sums[column];
    if constexpr (kScalesSums<Weights>) {
      sum = fmaf(weights[column].scale(octet), add_products(0, input, codes[column]), sum);
    } else {
      sum = add_products(sum, input, codes[column]);
    }
  }
}

template <class Weights, int kRows>
__device__ __forceinline__ void add_pieces(const ProductParams& p, const Task& task,
                                           int64_t first_column, int lane, TileRow (&tile)[kRows]) {
  const char *rows[kRows], *columns[kTileColumns];
#pragma unroll
  for (int row = 0; row < kRows; ++row) rows[row] = task.input(p, row);
#pragma unroll
  for (int i = 0; i < kTileColumns; ++i) columns[i] = task.weights(p, first_column + i);
#pragma unroll 1
  for (int64_t piece = lane; piece < task.pieces(p); piece += p.width) {
    Weights weights[kTileColumns];
#pragma unroll
    for (int i = 0; i < kTileColumns; ++i) weights[i] = Weights(columns[i], piece);
#pragma unroll
    for (int octet = 0; octet < 2; ++octet) {
      const int64_t first = start_of(piece, Weights::kGap) + octet * Weights::kGap;
      Octet codes[kTileColumns];
#pragma unroll
      for (int i = 0; i < kTileColumns; ++i) {
        codes[i] = kScalesSums<Weights> ? weights[i].codes(octet) : weights[i].values(octet);
      }
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        add_octet(tile[row], load_octet(rows[row], p.dtype, first), weights, codes, octet);
      }
    }
  }
}

template <class Weights, int kRows>
__global__ void __launch_bounds__(kFewRowsThreads) multiply_few_rows(const ProductParams p) {
  const int group = threadIdx.x / p.width, lane = threadIdx.x % p.width;
  for_each_task<kFewRowsThreads>(p, [&](const Task& task) {
    const int64_t first_column =
        (task.column_tile * (kFewRowsThreads / p.width) + group) * kTileColumns;
    TileRow tile[kRows] = {};
    if (first_column < p.n) add_pieces<Weights>(p, task, first_column, lane, tile);
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (row >= task.rows.count) break;
      const TileRow total = reduce<kFewRowsThreads>(tile[row], p.width, Sum{});
      if (lane < kTileColumns) {
        store_result(p, task, p.rows(task.row(row)), first_column + lane, total.at(lane));
      }
    }
  });
}

template <class Tag>
constexpr int kLargerTile = kFewRows;
template <BlockFormat kFormat>
constexpr int kLargerTile<ops::FormatTag<kFormat>> = has_few_rows_kernel(kFormat) ? kFewRows : 1;

}  // namespace

Kernel<ProductParams> few_rows_kernel(Storage storage, int tile_rows) {
  const auto kernel_for = [=](auto tag) {
    using Weights = Piece<decltype(tag)>;
    return kernel_of(tile_rows == 1 ? multiply_few_rows<Weights, 1>
                                    : multiply_few_rows<Weights, kLargerTile<decltype(tag)>>);
  };
  return storage.has_blocks() ? ops::visit_format(storage.format, kernel_for)
                              : visit_device_float(storage.dtype, kernel_for);
}

}  // namespace hotops::simt::quantized
