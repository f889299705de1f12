#include "backends/simt/kernels/gated_norm.h"

#include "backends/simt/device/team.cuh"
#include "backends/simt/elementwise/functions.cuh"
#include "backends/simt/layout/strided.cuh"

namespace hotops::simt {
namespace {

template <class T>
__global__ void __launch_bounds__(kGatedNormThreads, 2)
    normalize_and_gate(const GatedNormParams p) {
  using Part = Tile<T>;
  for (int64_t block = blockIdx.x; block < p.teams.blocks_for(p.rows.count); block += gridDim.x) {
    const Team team({p.teams.width_log2, p.teams.count_log2, false}, block, p.rows.count);
    const Offsets<3> at = p.rows(team.row);
    TeamRow<Part, false> row(team, static_cast<const T*>(p.input) + at[1], p.input_stride, p.length,
                             p.length, 0);
    const float squares = row.sum([](const Part& x, const Window& window) {
      float sum = 0;
      Part::each(window,
                 [&](int pack, int item) { sum = fmaf(x(pack, item), x(pack, item), sum); });
      return sum;
    });
    const float scale = 1 / sqrtf(squares / static_cast<float>(p.length) + p.eps);
    row.rewrite(static_cast<T*>(p.out) + at[0], p.out_stride, [&](Part& x, const Window& window) {
      Part gate(0);
      gate.load(static_cast<const T*>(p.gate) + at[2], p.gate_stride, window);
      Part::each(window, [&](int pack, int item) {
        if (item >= window.items_in(pack)) return;
        const float z = gate(pack, item), opening = (p.is_silu ? z : 1.0f) * functions::sigmoid(z);
        const float weight = load_float(p.weight, 0, window.first + pack * window.step + item);
        x.set(pack, item, from_float<T>(x(pack, item) * scale * weight * opening));
      });
    });
  }
}

}  // namespace

Kernel<GatedNormParams> gated_norm_kernel(DType dtype) {
  return visit_device_float(
      dtype, [](auto type) { return kernel_of(normalize_and_gate<decltype(type)>); });
}

}  // namespace hotops::simt
