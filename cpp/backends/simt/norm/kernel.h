#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/index_map.h"

namespace hotops::simt {

// A weight or bias. `data` is null if there is none.
struct Affine {
  const void* data;
  int64_t stride;
  DType dtype;
};

struct NormParams {
  void* out;
  const void* input;
  void* residual;  // if there is one, it gets `input` added, and is normalised in its stead
  int64_t out_stride, input_stride, residual_stride;
  Affine weight, bias;
  int64_t length;
  float eps;
  DType dtype;
  Teams teams;
  IndexMap<3> rows;  // of `out`, `input` and `residual`
};

// Only a centred norm takes a bias, and only the other kind a residual.
// A norm `is_plain` if a row fits one tile, and all tensors are whole, aligned packs of one dtype.
// Then a row is read once. The bits are the same either way.
Kernel<NormParams> norm_kernel(DType dtype, bool is_centred, bool is_plain);

}  // namespace hotops::simt
