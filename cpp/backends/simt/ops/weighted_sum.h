#pragma once

#include "backends/device/strides.h"
#include "backends/simt/kernels/weighted_sum.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "ops/views.h"

namespace hotops::simt {

// What moe_sum and moe_unpermute share. `input` has an axis of tokens only in the first.
class WeightedSum {
 public:
  WeightedSum(const Operand& out, const Operand& input, int64_t terms)
      : launch_(weighted_sum_kernel(out.dtype), kUnitThreads) {
    const int64_t hidden = out.shape[1], pack = kPackBytes / size_of(out.dtype);
    params_.out = Strided::of(out);
    params_.input = Strided::of(input);
    params_.token_stride = ops::stride_from_end(input, -3);
    params_.input_rows = input.shape[-2];
    params_.terms = terms;
    params_.is_packed = hidden % pack == 0 && has_aligned_rows(out, kPackBytes) &&
                        has_aligned_rows(input, kPackBytes);
    params_.units_per_token = Divisor::of(greater(params_.is_packed ? hidden / pack : hidden, 1));
    params_.units = out.empty() ? 0 : out.shape[0] * params_.units_per_token.value;
  }

  void run(void* out, const void* input, void* stream, const Strided& rows = {},
           const Strided& weights = {}) const {
    WeightedSumParams p = params_;
    p.out.bind(out);
    p.input.bind(input);
    p.rows = rows;
    p.weights = weights;
    launch_(ceil_div(p.units, kUnitThreads), stream, p);
  }

 private:
  Launch<WeightedSumParams> launch_;
  WeightedSumParams params_{};
};

}  // namespace hotops::simt
