#pragma once

#include "backends/simt/device/elements.cuh"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

__device__ inline int64_t offset_in(const Strided& matrix, int64_t row, int64_t column) {
  return row * matrix.row_stride + column * matrix.column_stride;
}

__device__ inline float load_float(const Strided& matrix, int64_t row, int64_t column) {
  return load_float(matrix.data, matrix.dtype, offset_in(matrix, row, column));
}

__device__ inline void store_float(const Strided& matrix, int64_t row, int64_t column,
                                   float value) {
  store_float(matrix.data, matrix.dtype, offset_in(matrix, row, column), value);
}

__device__ inline int64_t load_index(const Strided& matrix, int64_t row, int64_t column) {
  return load_index(matrix.data, matrix.dtype, offset_in(matrix, row, column));
}

__device__ inline void store_index(const Strided& matrix, int64_t row, int64_t column,
                                   int64_t value) {
  store_index(matrix.data, matrix.dtype, offset_in(matrix, row, column), value);
}

}  // namespace hotops::simt
