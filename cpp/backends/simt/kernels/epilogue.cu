#include "backends/simt/kernels/epilogue.h"

#include "backends/simt/kernels/gate.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

using ops::Gate;

struct Terms {
  float first, second, residual;
};

__global__ void __launch_bounds__(kUnitThreads) finish_sums(const EpilogueParams p) {
  stream_units(
      p.units,
      [&](Offsets<3> at) {
        // Times 1 and plus -0, every value stays as it is.
        return Terms{
            p.sums[at[1]], p.gate == Gate::kNone ? 1.0f : p.sums[at[1] + p.columns],
            p.residual == nullptr ? -0.0f : load_float(p.residual, p.residual_dtype, at[2])};
      },
      [&](Offsets<3> at, Terms terms) {
        store_float(p.out, p.out_dtype, at[0],
                    fmaf(activate(p.gate, terms.first), terms.second, terms.residual));
      });
}

}  // namespace

Kernel<EpilogueParams> epilogue_kernel() { return kernel_of(finish_sums); }

}  // namespace hotops::simt
