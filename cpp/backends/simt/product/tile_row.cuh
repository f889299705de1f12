#pragma once

#include "backends/simt/device/dialect.cuh"
#include "backends/simt/product/few_rows_kernel.h"

namespace hotops::simt::product {

struct TileRow {
  __device__ TileRow operator+(TileRow other) const {
#pragma unroll
    for (int column = 0; column < kTileColumns; ++column) other.sums[column] += sums[column];
    return other;
  }

  // Without indexing, which would move the sums from registers to memory.
  __device__ float at(int column) const {
    float value = sums[0];
#pragma unroll
    for (int other = 1; other < kTileColumns; ++other) {
      if (column == other) value = sums[other];
    }
    return value;
  }

  float sums[kTileColumns];
};

}  // namespace hotops::simt::product
