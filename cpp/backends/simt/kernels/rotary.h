#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

// A thread turns one unit: a pair of features, or the pairs that fill two packs of 16 bytes.
struct RotaryParams {
  static constexpr int kThreads = 128;
  struct Heads {
    char* features;
    int64_t partner;       // bytes from a unit's first feature, or pack, to its second
    IndexMap<3, 4> units;  // bytes into `features`, a row of `angles`, and `positions`
  };

  const char* positions;
  const char* angles;
  int64_t rows, row_stride;
  int64_t sines;  // bytes into a row
  DType dtype, angle_dtype, position_dtype;
  bool is_neox, inverse;
  Heads heads[2];
};

// `angle_dtype` is `dtype` or float32.
Kernel<RotaryParams> packed_rotary_kernel(DType dtype, DType angle_dtype);
Kernel<RotaryParams> strided_rotary_kernel();

}  // namespace hotops::simt
