#include "backends/simt/product/few_rows_kernel.h"

#include "backends/simt/device/elements.cuh"
#include "backends/simt/device/reduce.cuh"
#include "backends/simt/product/tile_row.cuh"

namespace hotops::simt::product {
namespace {

// The rows of `a` and the columns of `b` that meet in one tile. Past the edge they repeat the last.
template <class Weight, int kRows>
struct Factors {
  __device__ Factors(const FewRowsParams& p, int first_row, int first_column) {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      rows[row] = p.a + lesser(first_row + row, p.m - 1) * p.a_strides.row;
    }
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      columns[column] = static_cast<const Weight*>(p.b) +
                        lesser(first_column + column, p.n - 1) * p.b_strides.column;
    }
  }

  __device__ void add_pack(TileRow (&tile)[kRows], int first) const {
    Pack<Weight> weights[kTileColumns];
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) {
      weights[column] = Pack<Weight>::load(columns[column] + first);
    }
    constexpr int kFloats = 4;
#pragma unroll
    for (int part = 0; part < kPackTerms; part += kFloats) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        const Pack<float> inputs = Pack<float>::load(rows[row] + first + part);
#pragma unroll
        for (int column = 0; column < kTileColumns; ++column) {
          float& sum = tile[row].sums[column];
#pragma unroll
          for (int term = 0; term < kFloats; ++term) {
            sum = fmaf(inputs.items[term], to_float(weights[column].items[part + term]), sum);
          }
        }
      }
    }
  }

  __device__ void add_term(TileRow (&tile)[kRows], int64_t a_offset, int64_t b_offset) const {
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
#pragma unroll
      for (int column = 0; column < kTileColumns; ++column) {
        float& sum = tile[row].sums[column];
        sum = fmaf(rows[row][a_offset], to_float(columns[column][b_offset]), sum);
      }
    }
  }

  const float* rows[kRows];
  const Weight* columns[kTileColumns];
};

// The first lanes write a column each.
__device__ inline void store(const FewRowsParams& p, const TileRow& total, int row,
                             int first_column, int lane) {
  const int column = first_column + lane;
  if (lane >= kTileColumns || column >= p.n) return;
  float value = total.at(lane) * p.alpha;
  if (p.beta != 0) {
    const int64_t offset = row * p.c_strides.row + column * p.c_strides.column;
    value = fmaf(p.beta, load_float(p.c, p.c_dtype, offset), value);
  }
  p.out[row * p.out_strides.row + column * p.out_strides.column] = value;
}

template <class Weight, int kRows>
__global__ void __launch_bounds__(kFewRowsThreads) multiply_few_rows(const FewRowsParams p) {
  const int group = threadIdx.x / p.width, lane = threadIdx.x % p.width;
  const int step = p.width * kPackTerms;
  for (int block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    // Neighbouring blocks take the same columns, so that the second finds them in the cache.
    const int first_row = (block & ((1 << p.row_tiles_log2) - 1)) * kRows;
    const int first_column =
        ((block >> p.row_tiles_log2) * (kFewRowsThreads / p.width) + group) * kTileColumns;
    TileRow tile[kRows] = {};
    if (first_column < p.n) {
      const Factors<Weight, kRows> factors(p, first_row, first_column);
      // Both loops give a thread the same terms in the same order.
      int first = lane * kPackTerms;
      for (; first < p.wide_terms; first += step) factors.add_pack(tile, first);
      for (; first < p.k; first += step) {
#pragma unroll 1
        for (int term = first; term < first + kPackTerms && term < p.k; ++term) {
          factors.add_term(tile, term * p.a_strides.column, term * p.b_strides.row);
        }
      }
    }
#pragma unroll
    for (int row = 0; row < kRows; ++row) {
      if (first_row + row >= p.m) break;
      const TileRow total = reduce<kFewRowsThreads>(tile[row], p.width, Sum{});
      store(p, total, first_row + row, first_column, lane);
    }
  }
}

template <class Weight>
Kernel<FewRowsParams> kernel_with(int tile_rows) {
  return kernel_of(tile_rows == 1   ? multiply_few_rows<Weight, 1>
                   : tile_rows == 4 ? multiply_few_rows<Weight, 4>
                                    : multiply_few_rows<Weight, 8>);
}

}  // namespace

Kernel<FewRowsParams> few_rows_kernel(DType b_dtype, int tile_rows) {
  return b_dtype == DType::kFloat16 ? kernel_with<Half>(tile_rows)
                                    : kernel_with<BFloat16>(tile_rows);
}

}  // namespace hotops::simt::product
