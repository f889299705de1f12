#include "backends/simt/kernels/topk.h"

#include "backends/simt/device/elements.cuh"
#include "backends/simt/device/ordering.cuh"
#include "backends/simt/device/shares.cuh"

namespace hotops::simt {
namespace {

__device__ inline bool operator<(const TopkKey& a, const TopkKey& b) {
  return a.level < b.level || (a.level == b.level && a.place < b.place);
}

template <class Bits>
struct Row {
  __device__ uint64_t inverted(uint64_t index) const {
    return ~index & ((uint64_t{1} << p.place_bits) - 1);
  }
  __device__ TopkKey key_of(int64_t index) const {
    const uint64_t level =
        level_of<uint64_t>(data[index * p.input_stride], p.sign_bit, p.infinity_bits);
    return {static_cast<Bits>(p.wants_largest ? level : ~level), inverted(index)};
  }

  const TopkParams& p;
  const Bits* data;
};

// Fills the list in any order. It stays valid if another stream changes the row meanwhile.
template <class Bits>
__device__ __forceinline__ void list_best(const Row<Bits>& row, TopkKey* list) {
  __shared__ uint32_t count;
  const TopkParams& p = row.p;
  const auto each_key = [&](auto visit) {
#pragma unroll 4
    for (int64_t i = threadIdx.x; i < p.length; i += blockDim.x) visit(row.key_of(i));
  };
  auto wanted = static_cast<uint32_t>(p.listed < p.length ? p.listed : 0);
  TopkKey floor{0, 0};
  floor.level = floor_of(8 * sizeof(Bits), p.digit_bits, wanted, [&](uint64_t, auto visit) {
    each_key([&](const TopkKey& key) { visit(key.level); });
  });
  floor.place = floor_of(p.place_bits, p.digit_bits, wanted, [&](uint64_t, auto visit) {
    each_key([&](const TopkKey& key) {
      if (key.level == floor.level) visit(key.place);
    });
  });
  if (threadIdx.x == 0) count = 0;
  for (int64_t i = threadIdx.x; i < p.listed; i += blockDim.x) list[i] = {0, row.inverted(0)};
  __syncthreads();
  each_key([&](const TopkKey& key) {
    if (key < floor) return;
    if (const uint32_t slot = atomicAdd(&count, 1u); slot < p.listed) list[slot] = key;
  });
  __syncthreads();
}

// A bitonic network whose comparisons all point one way, so that the list needs no padding.
__device__ inline void sort_descending(TopkKey* list, int64_t count) {
  for (int64_t half = 1; half < count; half *= 2) {
    for (int64_t step = half; step > 0; step /= 2) {
      for (int64_t pair = threadIdx.x; pair < count; pair += blockDim.x) {
        const int64_t first = pair + (pair & -step);
        const int64_t second = first ^ (step == half ? 2 * half - 1 : step);
        if (first >= count) break;
        if (second >= count) continue;
        const TopkKey a = list[first], b = list[second];
        if (a < b) list[first] = b, list[second] = a;
      }
      __syncthreads();
    }
  }
}

template <class Bits>
__global__ void __launch_bounds__(kMaxTopkThreads) topk(const TopkParams p) {
  TopkKey* const list = p.lists + blockIdx.x * p.listed;
  for (int64_t number = blockIdx.x; number < p.rows.count; number += gridDim.x) {
    const Offsets<3> at = p.rows(number);
    const Row<Bits> row{p, static_cast<const Bits*>(p.input) + at[0]};
    list_best(row, list);
    sort_descending(list, p.listed);
    for (int64_t i = threadIdx.x; i < p.k; i += blockDim.x) {
      const int64_t index = row.inverted(list[i].place);
      static_cast<Bits*>(p.values)[at[1] + i * p.values_stride] = row.data[index * p.input_stride];
      store_index(p.indices, p.indices_dtype, at[2] + i * p.indices_stride, index);
    }
    __syncthreads();  // the next row writes the list again
  }
}

}  // namespace

Kernel<TopkParams> topk_kernel(DType dtype) {
  return visit_width(dtype, [](auto bits) { return kernel_of(topk<decltype(bits)>); });
}

}  // namespace hotops::simt
