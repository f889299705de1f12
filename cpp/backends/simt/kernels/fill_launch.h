#pragma once

#include "backends/simt/kernels/fill.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/layout/units.h"

namespace hotops::simt {

class FillLaunch {
 public:
  FillLaunch(const Operand& out, DType value_dtype) : launch_(fill_kernel(), kUnitThreads) {
    const int element = size_of(out.dtype);
    const Axes axes = Axes::in_memory_order(out.shape, {byte_strides(out, out.rank())});
    const bool has_runs = magnitude(axes[0].strides[0]) == element;
    params_.conversion = Conversion::between(out.dtype, value_dtype);
    params_.run_bytes = has_runs ? axes[0].size * element : element;
    params_.runs = (has_runs ? axes.without(0) : axes).map<1>();
    if (axes[0].strides[0] < 0) lowest_ = element - params_.run_bytes;
    const int aligned =
        has_runs ? axes.run_alignment(0, alignment_after(out.alignment, lowest_)) : element;
    const int most_skew = FillParams::kWindowBytes - aligned;
    params_.windows =
        Divisor::of(ceil_div(most_skew + params_.run_bytes, FillParams::kWindowBytes));
  }

  // With the element at `value` on the device, or if that is null, with `bits`.
  void run(void* out, uint64_t bits, const void* value, void* stream) const {
    FillParams params = params_;
    params.out = static_cast<char*>(out) + lowest_;
    params.bits = bits;
    params.value = static_cast<const char*>(value);
    launch_(blocks_for_units(params.runs.count * params.windows.value), stream, params);
  }

 private:
  Launch<FillParams> launch_;
  int64_t lowest_ = 0;
  FillParams params_{};
};

}  // namespace hotops::simt
