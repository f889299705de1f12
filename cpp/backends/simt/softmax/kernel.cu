#include "backends/simt/softmax/kernel.h"

#include "backends/simt/device/team.cuh"

namespace hotops::simt {
namespace {

template <class T, bool kIsHeld, bool kIsLog>
__device__ __forceinline__ void softmax_row(const SoftmaxParams& p, int64_t block) {
  const Team team(p.teams, block, p.rows.count);
  const Offsets<3> at = p.rows(team.row);
  const int64_t visible = p.first_visible + at[2];
  TeamRow<Tile<T>, kIsHeld> row(team, static_cast<const T*>(p.input) + at[0], p.input_stride,
                                p.length, visible, -INFINITY);

  float peak = -INFINITY;
  row.each_tile([&](const Tile<T>& x, const Window& window) {
    Tile<T>::each(window, [&](int pack, int item) { peak = fmaxf(peak, x(pack, item)); });
  });
  peak = team.combine(peak, Max{});

  float held[kTilePacks][Tile<T>::kItems] = {};
  const float total = row.sum([&](const Tile<T>& x, const Window& window) {
    float sum = 0;
    Tile<T>::each(window.up_to(visible), [&](int pack, int item) {
      const float weight = expf(x(pack, item) - peak);
      if constexpr (kIsHeld && !kIsLog) held[pack][item] = weight;
      sum += weight;
    });
    return sum;
  });

  const float scale = kIsLog ? logf(total) : 1 / total;
  row.rewrite(static_cast<T*>(p.out) + at[1], p.out_stride, [&](Tile<T>& x, const Window& window) {
    const Window seen = window.up_to(visible);
    Tile<T> chances(0);
    Tile<T>::each(seen, [&](int pack, int item) {
      const float exponent = x(pack, item) - peak;
      const float result =
          kIsLog ? exponent - scale : (kIsHeld ? held[pack][item] : expf(exponent)) * scale;
      chances.set(pack, item, from_float<T>(item < seen.items_in(pack) ? result : 0));
    });
    x = chances;
  });
}

template <class T, bool kIsHeld, bool kIsLog>
__global__ void __launch_bounds__(kMaxTeamThreads) softmax(const SoftmaxParams p) {
  for (int64_t block = blockIdx.x; block < p.teams.blocks_for(p.rows.count); block += gridDim.x) {
    softmax_row<T, kIsHeld, kIsLog>(p, block);
  }
}

}  // namespace

Kernel<SoftmaxParams> softmax_kernel(DType dtype, bool fits_one_tile, bool is_log) {
  return visit_device_float(dtype, [=](auto type) {
    using T = decltype(type);
    if (is_log) {
      return fits_one_tile ? kernel_of(softmax<T, true, true>) : kernel_of(softmax<T, false, true>);
    }
    return fits_one_tile ? kernel_of(softmax<T, true, false>) : kernel_of(softmax<T, false, false>);
  });
}

}  // namespace hotops::simt
