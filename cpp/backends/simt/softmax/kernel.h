#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/index_map.h"

namespace hotops::simt {

struct SoftmaxParams {
  const void* input;
  void* out;
  int64_t input_stride, out_stride;
  int64_t length;
  int64_t first_visible;  // how many elements row 0 sees; the rest give 0
  Teams teams;
  IndexMap<3> rows;  // of `input`, `out`, and how many more elements than row 0 a row sees
};

Kernel<SoftmaxParams> softmax_kernel(DType dtype, bool fits_one_tile, bool is_log);

}  // namespace hotops::simt
