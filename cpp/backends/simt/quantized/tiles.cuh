#pragma once

// Which rows and columns of a product a block computes.
//
// Offsets cannot be checked on a device. Each is raised to the greatest before it, and kept within
// the rows, so that every row is written once whatever they hold.

#include "backends/simt/device/reduce.cuh"
#include "backends/simt/layout/strided.cuh"
#include "backends/simt/quantized/product_kernels.h"

namespace hotops::simt::quantized {

// The whole block calls it together. It has a power of two of threads, at most kThreads.
template <int kThreads>
__device__ __forceinline__ int64_t expert_of_row(const ProductParams& p, int64_t row) {
  const int64_t none = p.experts + 1;
  int64_t first_beyond = none;
  for (int64_t i = threadIdx.x; i < none; i += blockDim.x) {
    if (load_index(p.offsets, 0, i) > row) first_beyond = lesser(first_beyond, i);
  }
  first_beyond =
      reduce<kThreads>(first_beyond, blockDim.x, [](int64_t a, int64_t b) { return lesser(a, b); });
  return first_beyond == none ? -1 : first_beyond - 1;
}

struct Task {
  // Lines past the edge repeat the last.
  __device__ int64_t row(int line) const { return rows.first + min(line, rows.count - 1); }
  __device__ const char* input(const ProductParams& p, int line) const {
    return p.input + p.rows(row(line))[kInInput];
  }
  __device__ const char* matrix(const ProductParams& p) const {
    return p.weights + rows.expert * p.expert_stride;
  }
  __device__ const char* weights(const ProductParams& p, int64_t column) const {
    return matrix(p) + lesser(column, p.n - 1) * p.weight_stride;
  }
  __device__ bool has_bias(const ProductParams& p) const {
    return p.bias != nullptr && rows.expert >= 0;
  }
  __device__ int64_t bias(const ProductParams& p, const RowPlaces& at, int64_t column) const {
    return at[kInBias] + rows.expert * p.bias_expert_stride + column * p.bias_stride;
  }
  __device__ int64_t pieces(const ProductParams& p) const { return rows.expert < 0 ? 0 : p.pieces; }

  RowTile rows;
  int64_t column_tile;
};

// It may have no rows. The whole block calls it together.
template <int kThreads>
__device__ __forceinline__ Task task_of(const ProductParams& p, int64_t block) {
  const int64_t strip = block >> p.band_log2, band = p.column_tiles.quotient(strip);
  const int64_t tile = (band << p.band_log2) + block - (strip << p.band_log2);
  if (tile >= p.row_tiles) return {};
  const int64_t first = tile << p.tile_rows_log2;
  RowTile rows{first, 0, static_cast<int>(lesser(p.rows.count - first, 1 << p.tile_rows_log2))};
  if (p.listed != nullptr) {
    rows = p.listed[tile];
  } else if (p.offsets.data != nullptr) {
    rows.expert = expert_of_row<kThreads>(p, first);
  }
  return {rows, strip - band * p.column_tiles.value};
}

// Calls `body(task)` for those of this block's tasks that have rows.
template <int kThreads, class Body>
__device__ __forceinline__ void for_each_task(const ProductParams& p, Body body) {
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    if (const Task task = task_of<kThreads>(p, block); task.rows.count > 0) body(task);
  }
}

// `at` is the row's entry in `p.rows`.
__device__ __forceinline__ void store_result(const ProductParams& p, const Task& task,
                                             const RowPlaces& at, int64_t column, float sum) {
  if (column >= p.n) return;
  if (task.has_bias(p)) sum += load_float(p.bias, p.bias_dtype, task.bias(p, at, column));
  store_float(p.out, p.out_dtype, at[kInOut] + column * p.out_stride, sum);
}

}  // namespace hotops::simt::quantized
