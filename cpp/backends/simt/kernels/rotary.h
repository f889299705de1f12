#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"
#include "ops/rotary_sections.h"

namespace hotops::simt {

// A thread turns one unit: a pair of features, or the pairs that fill two packs of 16 bytes.
struct RotaryParams {
  static constexpr int kThreads = 128;
  struct Heads {
    char* features;
    int64_t partner;  // bytes from a unit's first feature, or pack, to its second
    // Bytes into `features`, a row of `angles` and `positions`, and the number of the first pair.
    IndexMap<4, 4> units;
  };

  const char* positions;
  const char* angles;
  int64_t rows, row_stride;
  int64_t sines;  // bytes into a row
  DType dtype, angle_dtype, position_dtype;
  bool is_neox, inverse;
  ops::RotarySections sections;
  int64_t section_stride;  // bytes between the positions of a token
  Heads heads[2];
};

// `angle_dtype` is `dtype` or float32.
Kernel<RotaryParams> packed_rotary_kernel(DType dtype, DType angle_dtype, bool has_sections);
Kernel<RotaryParams> strided_rotary_kernel();

}  // namespace hotops::simt
