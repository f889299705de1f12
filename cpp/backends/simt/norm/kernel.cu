#include "backends/simt/norm/kernel.h"

#include "backends/simt/device/team.cuh"

namespace hotops::simt {
namespace {

// Times a weight of 1 and plus a bias of -0, every value stays as it is.
constexpr float kNoWeight = 1, kNoBias = -0.0f;

// Widens `kItems` elements of `Stored` if they can move as packs.
template <class Stored, int kItems>
__device__ __forceinline__ bool load_packed(float (&values)[kItems], const Affine& affine,
                                            int64_t first) {
  const Stored* const from = static_cast<const Stored*>(affine.data) + first;
  if (affine.stride != 1 || reinterpret_cast<uintptr_t>(from) % kPackBytes != 0) return false;
  constexpr int kPerPack = Tile<Stored>::kItems;
#pragma unroll
  for (int item = 0; item < kItems; item += kPerPack) {
    const Pack<Stored> pack = Pack<Stored>::load(from + item);
#pragma unroll
    for (int i = 0; i < kPerPack; ++i) values[item + i] = to_float(pack.items[i]);
  }
  return true;
}

// The part of a weight or bias that goes with one pack of a row of `T`, which is `dtype`.
template <class T, int kItems>
__device__ __forceinline__ void load_any(float (&values)[kItems], const Affine& affine, DType dtype,
                                         int64_t first, int items, float absent) {
  if (items >= kItems) {
    if (affine.dtype == dtype && load_packed<T>(values, affine, first)) return;
    if (affine.dtype == DType::kFloat32 && load_packed<float>(values, affine, first)) return;
  }
#pragma unroll
  for (int item = 0; item < kItems; ++item) {
    values[item] = affine.data != nullptr && item < items
                       ? load_float(affine.data, affine.dtype, (first + item) * affine.stride)
                       : absent;
  }
}

template <class T>
__device__ __forceinline__ Tile<T, true> load_plain(const Affine& affine, const Window& window,
                                                    float absent) {
  Tile<T, true> tile(absent);
  if (affine.data != nullptr) tile.load(static_cast<const T*>(affine.data), 1, window);
  return tile;
}

// No product here feeds a plain sum, so a compiler cannot fuse one form and not the other.
template <class T, bool kIsCentred, bool kIsPlain>
__device__ __forceinline__ void normalize_row(const NormParams& p, int64_t block) {
  using Part = Tile<T, kIsPlain>;
  const Team team({p.teams.width_log2, p.teams.count_log2, false}, block, p.rows.count);
  const Offsets<3> at = p.rows(team.row);
  TeamRow<Part, kIsPlain> row(team, static_cast<const T*>(p.input) + at[1], p.input_stride,
                              p.length, p.length, 0);
  if (!kIsCentred && p.residual != nullptr) {
    T* const residual = static_cast<T*>(p.residual) + at[2];
    row.rewrite(residual, p.residual_stride, [&](Part& x, const Window& window) {
      Part addend(0);
      addend.load(residual, p.residual_stride, window);
      Part::each(window, [&](int pack, int item) {
        x.set(pack, item, from_float<T>(x(pack, item) + addend(pack, item)));
      });
    });
  }
  // It is on its way while the sums are taken.
  [[maybe_unused]] Part weight(kNoWeight);
  if constexpr (kIsPlain) weight = load_plain<T>(p.weight, row.window_at(0), kNoWeight);

  float mean = 0;
  // The mean of what `add(x - mean, sum)` accumulates.
  const auto average = [&](auto add) {
    const float total = row.sum([&](const Part& x, const Window& window) {
      float sum = 0;
      Part::each(window, [&](int pack, int item) {
        if (kIsPlain || item < window.items_in(pack)) sum = add(x(pack, item) - mean, sum);
      });
      return sum;
    });
    return total / static_cast<float>(p.length);
  };
  if constexpr (kIsCentred) {
    mean = average(Sum{});
    // Where the variance is next to nothing, the sum's rounding error would be scaled up to
    // about 1.
    mean += average(Sum{});
  }
  const float variance = average([](float x, float sum) { return fmaf(x, x, sum); });
  const float scale = 1 / sqrtf(variance + p.eps);

  row.rewrite(static_cast<T*>(p.out) + at[0], p.out_stride, [&](Part& x, const Window& window) {
    const auto finish = [&](int pack, int item, float factor, float addend) {
      const float normal = (x(pack, item) - mean) * scale;
      x.set(pack, item, from_float<T>(kIsCentred ? fmaf(normal, factor, addend) : normal * factor));
    };
    if constexpr (kIsPlain) {
      const Part bias = kIsCentred ? load_plain<T>(p.bias, window, kNoBias) : Part(kNoBias);
      Part::each(window, [&](int pack, int item) {
        finish(pack, item, weight(pack, item), bias(pack, item));
      });
    } else {
#pragma unroll
      for (int pack = 0; pack < kTilePacks; ++pack) {
        const int items = window.items_in(pack);
        if (items <= 0) continue;
        const int64_t first = window.first + pack * window.step;
        float factors[Part::kItems], addends[Part::kItems] = {};
        load_any<T>(factors, p.weight, p.dtype, first, items, kNoWeight);
        if constexpr (kIsCentred) load_any<T>(addends, p.bias, p.dtype, first, items, kNoBias);
#pragma unroll
        for (int i = 0; i < Part::kItems; ++i) finish(pack, i, factors[i], addends[i]);
      }
    }
  });
}

template <class T, bool kIsCentred, bool kIsPlain>
__global__ void __launch_bounds__(kMaxTeamThreads) normalize(const NormParams p) {
  for (int64_t block = blockIdx.x; block < p.teams.blocks_for(p.rows.count); block += gridDim.x) {
    normalize_row<T, kIsCentred, kIsPlain>(p, block);
  }
}

}  // namespace

Kernel<NormParams> norm_kernel(DType dtype, bool is_centred, bool is_plain) {
  return visit_device_float(dtype, [=](auto type) {
    using T = decltype(type);
    const Kernel<NormParams>::Entry entries[2][2] = {
        {normalize<T, false, false>, normalize<T, false, true>},
        {normalize<T, true, false>, normalize<T, true, true>}};
    return kernel_of(entries[is_centred][is_plain]);
  });
}

}  // namespace hotops::simt
