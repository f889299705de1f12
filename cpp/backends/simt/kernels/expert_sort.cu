#include "backends/simt/kernels/expert_sort.h"

#include "backends/simt/device/reduce.cuh"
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
    int64_t given = choice >= p.count    ? -1
                    : counted != nullptr ? counted[choice]
                                         : load_index(p.choices, token, column);
    if (p.map.data != nullptr && counted == nullptr && given >= 0 && given < p.experts) {
      given = load_index(p.map, 0, given);
    }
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
    if (p.rows.data == nullptr) {
      p.sources[row] = index * kSortThreads + thread;
      return;
    }
    const bool has_expert = tile.expert < p.experts;
    store_index(p.rows, tile.token, tile.column, has_expert ? row : -1);
    p.sources[row] = has_expert ? tile.token : -1;
  });
}

// Where an expert starts once each before it is padded. The whole block calls it together.
__device__ int64_t padded_start(const SortedChoices& sorted, int64_t expert, int64_t multiple) {
  int64_t sum = 0;
  for (int64_t i = threadIdx.x; i < expert; i += kListThreads) {
    sum += round_up(sorted.offsets[i + 1] - sorted.offsets[i], multiple);
  }
  return reduce<kListThreads>(sum, kListThreads, Sum{});
}

__global__ void __launch_bounds__(kListThreads) align_lists(const AlignParams p) {
  for_each_block(p.sorted.experts + 1, [&](int64_t expert) {
    const bool is_rest = expert == p.sorted.experts;
    const int64_t start = padded_start(p.sorted, expert, p.block_size);
    const int64_t first = p.sorted.offsets[expert];
    const int64_t count = is_rest ? 0 : p.sorted.offsets[expert + 1] - first;
    const int64_t end = is_rest ? p.length : start + round_up(count, p.block_size);
    for (int64_t i = threadIdx.x; start + i < end; i += kListThreads) {
      store_index(p.lists, 0, start + i, i < count ? p.sorted.sources[first + i] : p.count);
    }
    const int64_t last = is_rest ? p.blocks : end / p.block_size;
    for (int64_t i = start / p.block_size + threadIdx.x; i < last; i += kListThreads) {
      store_index(p.owners, 0, i, is_rest ? -1 : expert);
    }
    if (is_rest && threadIdx.x == 0) store_index(p.total, 0, 0, start);
  });
}

__global__ void __launch_bounds__(kListThreads) describe_problems(const ProblemParams p) {
  for_each_block(p.sorted.experts + 1, [&](int64_t expert) {
    const bool is_rest = expert == p.sorted.experts;
    const int64_t padded =
        p.padded_offsets.data ? padded_start(p.sorted, expert, p.scale_block) : 0;
    const int64_t first = p.sorted.offsets[expert];
    const int64_t end = is_rest ? p.count : p.sorted.offsets[expert + 1];
    for (int64_t row = first + threadIdx.x; row < end; row += kListThreads) {
      const int64_t choice = p.sorted.sources[row];
      store_index(p.tokens, 0, row, is_rest ? -1 : p.k.quotient(choice));
      store_index(p.rows, 0, choice, is_rest ? first : row);
    }
    if (threadIdx.x != 0) return;
    store_index(p.offsets, 0, expert, first);
    if (p.padded_offsets.data) store_index(p.padded_offsets, 0, expert, padded);
    if (is_rest) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      store_index(p.tables[i], expert, p.rows_column, end - first);
      store_index(p.tables[i], expert, 1 - p.rows_column, p.columns[i]);
      store_index(p.tables[i], expert, 2, p.depths[i]);
    }
  });
}

}  // namespace

Kernel<AlignParams> align_kernel() { return kernel_of(align_lists); }
Kernel<ProblemParams> problem_kernel() { return kernel_of(describe_problems); }
Kernel<SortParams> sort_count_kernel() { return kernel_of(count_choices); }
Kernel<SortParams> sort_scan_kernel() { return kernel_of(scan_counts); }
Kernel<SortParams> sort_place_kernel() { return kernel_of(place_choices); }

}  // namespace hotops::simt
