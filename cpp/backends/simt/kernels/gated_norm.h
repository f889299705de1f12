#pragma once

#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/index_map.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

constexpr int kGatedNormThreads = 256;

struct GatedNormParams {
  void* out;
  const void *input, *gate;
  int64_t out_stride, input_stride, gate_stride, length;
  Strided weight;
  float eps;
  bool is_silu;
  Teams teams;
  IndexMap<3> rows;  // of `out`, `input` and `gate`
};

Kernel<GatedNormParams> gated_norm_kernel(DType dtype);

}  // namespace hotops::simt
