#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/index_map.h"

namespace hotops::simt {

constexpr int kMaxReductionThreads = 256;
constexpr int kNoFormula = -1;

// A team sums one piece of a row. The totals of a row's pieces lie side by side in `out`.
struct ReductionParams {
  const void* input;
  void* out;
  DType out_dtype;
  float divisor;
  Divisor pieces;
  int64_t piece_length;
  Teams teams;
  IndexMap<2> rows;   // of `input` and `out`
  IndexMap<1> terms;  // of a row
};

// With kNoFormula, it sums float32 as it is.
Kernel<ReductionParams> reduction_kernel(int formula, DType dtype);

}  // namespace hotops::simt
