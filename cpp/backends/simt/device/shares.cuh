#pragma once

#include "backends/simt/device/dialect.cuh"

// The whole block calls these together.

namespace hotops::simt {

// A stretch of the line on which all threads' amounts lie end to end.
struct Share {
  uint64_t begin, end, total;

  __device__ bool holds(uint64_t point) const { return begin <= point && point < end; }
};

// The share of this thread's group of `width` neighbours. It is also a barrier.
__device__ inline Share share_of(uint64_t amount, int width = 1) {
  constexpr int kRun = 32, kMaxThreads = 1024;
  // The padding spreads the runs over memory banks.
  __shared__ uint64_t within_run[kMaxThreads / kRun][kRun + 1];
  __shared__ uint64_t before_run[kMaxThreads / kRun + 1];
  const int thread = threadIdx.x, runs = blockDim.x / kRun;
  // Turns amounts into the sums before each, and appends the sum of all.
  const auto accumulate = [](uint64_t* amounts, int count) {
    uint64_t sum = 0;
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      const uint64_t next = sum + amounts[i];
      amounts[i] = sum;
      sum = next;
    }
    return amounts[count] = sum;
  };
  within_run[thread / kRun][thread % kRun] = amount;
  __syncthreads();
  if (thread < runs) before_run[thread] = accumulate(within_run[thread], kRun);
  __syncthreads();
  if (thread == 0) accumulate(before_run, runs);
  __syncthreads();
  const uint64_t before = before_run[thread / kRun];
  const uint64_t* const group = &within_run[thread / kRun][thread % kRun & -width];
  const Share share{before + group[0], before + group[width], before_run[runs]};
  __syncthreads();  // the next call writes both again
  return share;
}

// Gives every thread the value of the one, if any, that `speaks`. Else it gives them `silence`.
template <class T>
__device__ inline T announce(bool speaks, T value, T silence) {
  __shared__ T message;
  if (threadIdx.x == 0) message = silence;
  __syncthreads();
  if (speaks) message = value;
  __syncthreads();
  value = message;
  __syncthreads();
  return value;
}

}  // namespace hotops::simt
