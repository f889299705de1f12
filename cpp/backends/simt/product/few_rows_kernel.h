#pragma once

#include "backends/simt/kernel.h"
#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops::simt::product {

constexpr int kFewRowsThreads = 128;  // eight rows take 150 registers, and three such blocks fit
constexpr int kTileColumns = 4;
constexpr int kPackTerms = 8;  // 16 bytes of `b`

// A float32 `a` by a 16-bit `b`. Each `width` threads share the sums of one tile of `out`.
struct FewRowsParams {
  struct Strides {
    int64_t row, column;
  };

  const float* a;
  const void *b, *c;
  float* out;
  float alpha, beta;
  DType c_dtype;
  int m, width;
  int row_tiles_log2;
  int n, k;
  int wide_terms;  // how many, from the first, may be loaded 16 bytes at a time
  int blocks;
  Strides a_strides, b_strides, c_strides, out_strides;
};

// `tile_rows` is 1, 4 or 8.
Kernel<FewRowsParams> few_rows_kernel(DType b_dtype, int tile_rows);

}  // namespace hotops::simt::product
