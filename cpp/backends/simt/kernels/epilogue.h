#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "ops/product.h"

namespace hotops::simt {

// out = gate(sums) + residual. A unit is one element of `out`.
struct EpilogueParams {
  void* out;
  const float* sums;
  const void* residual;  // may be null, or `out`
  DType out_dtype, residual_dtype;
  ops::Gate gate;
  int64_t columns;    // of `out`: how far from a gate its partner lies
  IndexMap<3> units;  // elements into `out`, `sums` and `residual`
};

Kernel<EpilogueParams> epilogue_kernel();

}  // namespace hotops::simt
