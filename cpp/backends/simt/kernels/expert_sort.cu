#include "backends/simt/kernels/expert_sort.h"

#include "backends/simt/layout/strided.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

// The experts of a tile's choices, of which each thread brings one. The whole block builds it.
class SortTile {
 public:
  // Once choices are `counted`, the caller's are not read again: another stream may change them.
  __device__ SortTile(const SortParams& p, int64_t tile, const int* counted, int* shared)
      : size(static_cast<int>(lesser(p.count - tile * kSortThreads, kSortThreads))),
        experts_(shared) {
    const int64_t choice = tile * kSortThreads + threadIdx.x;
    token = p.k.quotient(choice);
    column = choice - token * p.k.value;
    const int64_t given = choice >= p.count    ? -1
                          : counted != nullptr ? counted[choice]
                                               : load_index(p.choices, token, column);
    expert = static_cast<int>(given >= 0 && given < p.experts ? given : p.experts);
    __syncthreads();  // the last tile is still being read
    shared[threadIdx.x] = expert;
    __syncthreads();
  }

  // Among the first `end` choices.
  template <class Holds>
  __device__ int count(int end, Holds holds) const {
    int found = 0;
#pragma unroll 8
    for (int i = 0; i < end; ++i) found += holds(experts_[i]);
    return found;
  }
  __device__ int count_below(int64_t limit) const {
    return count(size, [bound = static_cast<int>(limit)](int other) { return other < bound; });
  }

  int size, expert;
  int64_t token, column;

 private:
  const int* experts_;
};

__global__ void __launch_bounds__(kSortThreads) count_choices(const SortParams p) {
  alignas(kPackBytes) __shared__ int shared[kSortThreads];
  for_each_block(p.tiles, [&](int64_t index) {
    const SortTile tile(p, index, nullptr, shared);
    const int thread = threadIdx.x;
    if (thread < tile.size) p.counted[index * kSortThreads + thread] = tile.expert;
    for (int64_t expert = thread; expert < p.experts + 2; expert += kSortThreads) {
      p.lower_counts[index * (p.experts + 2) + expert] = tile.count_below(expert);
    }
  });
}

__global__ void __launch_bounds__(kSortThreads) scan_counts(const SortParams p) {
  for_each_block(ceil_div(p.experts + 1, kSortThreads), [&](int64_t block) {
    const int64_t expert = block * kSortThreads + threadIdx.x, pitch = p.experts + 2;
    if (expert > p.experts) return;
    const int* __restrict__ const lower = p.lower_counts + expert;
    int64_t* __restrict__ const starts = p.starts + expert;
    int64_t start = 0;
#pragma unroll 8
    for (int64_t tile = 0; tile < p.tiles; ++tile) start += lower[tile * pitch];
    store_index(p.offsets, 0, expert, start);
#pragma unroll 8
    for (int64_t tile = 0; tile < p.tiles; ++tile) {
      starts[tile * pitch] = start;
      start += lower[tile * pitch + 1] - lower[tile * pitch];
    }
  });
}

__global__ void __launch_bounds__(kSortThreads) place_choices(const SortParams p) {
  alignas(kPackBytes) __shared__ int shared[kSortThreads];
  for_each_block(p.tiles, [&](int64_t index) {
    const SortTile tile(p, index, p.counted, shared);
    const int thread = threadIdx.x;
    for (int64_t expert = thread; p.tiles == 1 && expert <= p.experts; expert += kSortThreads) {
      store_index(p.offsets, 0, expert, tile.count_below(expert));
    }
    if (thread >= tile.size) return;
    const int64_t start = p.tiles == 1 ? tile.count_below(tile.expert)
                                       : p.starts[index * (p.experts + 2) + tile.expert];
    const int64_t row = start + tile.count(thread, [&](int other) { return other == tile.expert; });
    const bool has_expert = tile.expert < p.experts;
    store_index(p.rows, tile.token, tile.column, has_expert ? row : -1);
    p.tokens[row] = has_expert ? tile.token : -1;
  });
}

}  // namespace

Kernel<SortParams> sort_count_kernel() { return kernel_of(count_choices); }
Kernel<SortParams> sort_scan_kernel() { return kernel_of(scan_counts); }
Kernel<SortParams> sort_place_kernel() { return kernel_of(place_choices); }

}  // namespace hotops::simt
