#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// Dense rows of one dtype, each with its weight.
struct WeightedRows {
  static constexpr int kMost = 8;

  int count;
  const void* rows[kMost];
  double weights[kMost];
};

// Adds the terms in order to `start`, or to 0 if that is null. `start` is in the accumulation
// dtype, and so is `out` for a partial sum. They may be the same.
using WeightedSumKernel = void (*)(void* out, const void* start, const WeightedRows& terms,
                                   int64_t length);

HOTOPS_DECLARE_PER_ISA(WeightedSumKernel weighted_sum_kernel(DType dtype, bool is_partial))

}  // namespace hotops::cpu
