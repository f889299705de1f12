#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

// Each thread sums the `terms` of one unit of a token: a pack, or else an element.
struct WeightedSumParams {
  Strided out, input;
  Strided rows, weights;  // without them, a token's terms are its own rows, in order
  int64_t token_stride, input_rows, terms, units;
  Divisor units_per_token;
  bool is_packed;
};

Kernel<WeightedSumParams> weighted_sum_kernel(DType dtype);

}  // namespace hotops::simt
