#pragma once

// The kernels of the products whose weights have their scales in tensors of their own.

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

// out = row_scales * (column_scales * sums) + bias, in units of one element.
struct ScaleParams {
  const float* sums;  // row-major
  Strided row_scales, column_scales, bias, out;
  int64_t count;
  Divisor columns;
};
Kernel<ScaleParams> scale_kernel();

// A block multiplies up to kRows listed choices, all of one expert, by kColumns of its weight.
struct ListedParams {
  static constexpr int kThreads = 128, kRows = 16, kColumns = 32, kDepth = 64;

  struct Stack {
    Strided matrix;
    int64_t stride;
  };

  Strided input, factors, choices, owners, total;
  Stack codes, scales, zeros;  // by expert
  Stack out;                   // by token
  int64_t count, experts, n, k, longest, block_size;
  int64_t tasks;
  Divisor top_k, group_length, column_tiles, row_tiles;  // the last are those of a list's block
  int bits;
};
Kernel<ListedParams> listed_product_kernel();

}  // namespace hotops::simt
