#include "backends/simt/quantized/tiles.cuh"

#include "backends/simt/layout/units.cuh"
#include "backends/simt/packed/pieces.cuh"
#include "backends/simt/quantized/pieces.cuh"

namespace hotops::simt::quantized {
namespace {

__global__ void __launch_bounds__(kListingThreads) list_tiles(const ProductParams p) {
  const int64_t size = 1 << p.tile_rows_log2, rows = p.rows.count;
  for_each_block(ceil_div(p.row_tiles, kListingThreads), [&](int64_t block) {
    const int64_t tile = block * kListingThreads + threadIdx.x;
    if (tile >= p.row_tiles) return;
    RowTile found{};
    int64_t begin = 0, rows_ahead = tile * size;  // counting those that pad the groups' last tiles
    const auto pass = [&](int64_t end, int64_t expert) {
      const int64_t first = begin + rows_ahead;
      if (rows_ahead >= 0 && first < end) {
        found = {first, expert, static_cast<int>(lesser(end - first, size))};
      }
      rows_ahead -= (end - begin + size - 1) & -size;
      begin = end;
    };
#pragma unroll 4
    for (int64_t i = 0; i <= p.experts; ++i) {
      pass(lesser(greater(load_index(p.offsets, 0, i), begin), rows), i - 1);
    }
    pass(rows, -1);
    p.listed[tile] = found;
  });
}

// A step takes two pieces of every line of the tile, and a thread four rows of two runs of columns.
constexpr int kStepPieces = kTileThreads / kWideTileColumns,
              kStepValues = kStepPieces * kPieceValues;
constexpr int kRun = 4, kRuns = 2, kLanes = kWideTileColumns / (kRun * kRuns);
static_assert(kTileThreads / kLanes * kRun == kTileRows);

template <int kLines>
__device__ __forceinline__ void share(float (&to)[kStepValues][kLines], const PieceValues& values) {
#pragma unroll
  for (int i = 0; i < kPieceValues; ++i) {
    to[threadIdx.x / kLines * kPieceValues + i][threadIdx.x % kLines] =
        values.octets[i / kOctet].items[i % kOctet];
  }
}

__device__ __forceinline__ PieceValues weights_of(const ProductParams& p, const Task& task,
                                                  int64_t column, int64_t piece) {
  if (p.is_in_panels) {
    static_assert(packed::kHalfPiece == kPieceValues);
    Pack<float> values[kPieceValues / 4];
    packed::read_half_piece(p.panels, task.matrix(p), column, piece, values);
    return bits_as<PieceValues>(values);
  }
  const char* const line = task.weights(p, column);
  return p.storage.has_blocks() ? unpack_piece(line, p.storage.format, piece)
                                : load_piece(line, p.storage.dtype, piece, p.storage.gap);
}

__global__ void __launch_bounds__(kTileThreads) multiply_tiles(const ProductParams p) {
  alignas(kPackBytes) __shared__ float inputs[kStepValues][kTileRows];
  alignas(kPackBytes) __shared__ float weights[kStepValues][kWideTileColumns];
  const int thread = threadIdx.x, gap = p.storage.gap;
  const int own_row = thread / kLanes * kRun, own_column = thread % kLanes * kRun;
  for_each_task<kTileThreads>(p, [&](const Task& task) {
    const int64_t first_column = task.column_tile * kWideTileColumns, pieces = task.pieces(p);
    const char* const input_line = task.input(p, thread % kTileRows);
    const int64_t column = lesser(first_column + thread % kWideTileColumns, p.n - 1);
    const bool loads_input = thread < kStepPieces * kTileRows;
    float sums[kRun][kRuns * kRun] = {};
    for (int64_t first = 0; first < pieces; first += kStepPieces) {
      PieceValues input{}, weight{};
      if (const int64_t piece = first + thread / kTileRows; loads_input && piece < pieces) {
        input = load_piece(input_line, p.dtype, piece, gap);
      }
      if (const int64_t piece = first + thread / kWideTileColumns; piece < pieces) {
        weight = weights_of(p, task, column, piece);
      }
      __syncthreads();
      if (loads_input) share(inputs, input);
      share(weights, weight);
      __syncthreads();
      if (own_row >= task.rows.count) continue;
#pragma unroll 8
      for (int term = 0; term < kStepValues; ++term) {
        const auto a = Pack<float>::load(&inputs[term][own_row]);
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          const auto b = Pack<float>::load(&weights[term][run * kLanes * kRun + own_column]);
#pragma unroll
          for (int i = 0; i < kRun * kRun; ++i) {
            float& sum = sums[i / kRun][run * kRun + i % kRun];
            sum = fmaf(a.items[i / kRun], b.items[i % kRun], sum);
          }
        }
      }
    }
#pragma unroll
    for (int row = 0; row < kRun; ++row) {
      if (own_row + row >= task.rows.count) break;
      const RowPlaces at = p.rows(task.row(own_row + row));
#pragma unroll
      for (int i = 0; i < kRuns * kRun; ++i) {
        const int column = i / kRun * kLanes * kRun + own_column + i % kRun;
        store_result(p, task, at, first_column + column, sums[row][i]);
      }
    }
  });
}

}  // namespace

Kernel<ProductParams> listing_kernel() { return kernel_of(list_tiles); }
Kernel<ProductParams> tile_kernel() { return kernel_of(multiply_tiles); }

}  // namespace hotops::simt::quantized
