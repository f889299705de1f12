#pragma once

#include "backends/simt/device/dialect.cuh"

namespace hotops::simt {

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

// Passes over NaN.
struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

#if HOTOPS_HAS_SHUFFLE
// The value of the lane whose number differs from this one's in `lane_bits`.
template <class T>
__device__ inline T shuffle_xor(T value, int lane_bits) {
  static_assert(sizeof(T) % 4 == 0);
  uint32_t words[sizeof(T) / 4];
  __builtin_memcpy(words, &value, sizeof value);
#pragma unroll
  for (uint32_t& word : words) word = shuffle_word(word, lane_bits);
  __builtin_memcpy(&value, words, sizeof value);
  return value;
}
#endif

// Combines the values of each `width` consecutive threads, and gives all of them the same result.
// `width` is a power of two that divides the block, which has at most kMaxThreads, and `combine`
// commutes. The whole block must call it together, but may not rely on it as a barrier.
template <int kMaxThreads = 1024, class T, class Combine>
__device__ inline T reduce(T value, int width, Combine combine) {
  const int thread = threadIdx.x, first = thread & -width;
#if HOTOPS_HAS_SHUFFLE
#pragma unroll
  for (int lane_bits = kWarp / 2; lane_bits > 0; lane_bits /= 2) {
    if (lane_bits < width) value = combine(value, shuffle_xor(value, lane_bits));
  }
  if (width <= kWarp) return value;
  __shared__ T partial[kMaxThreads / kWarp];
  if (thread % kWarp == 0) partial[thread / kWarp] = value;
  const int begin = first / kWarp, count = width / kWarp;
#else
  if (width == 1) return value;
  constexpr int kGatherers = 16;
  __shared__ T partial[kMaxThreads];
  partial[thread] = value;
  const int begin = first, count = width < kGatherers ? width : kGatherers;
  if (width > kGatherers) {
    __syncthreads();
    if (thread - first < kGatherers) {
      for (int other = kGatherers; other < width; other += kGatherers) {
        value = combine(value, partial[thread + other]);
      }
      partial[thread] = value;
    }
  }
#endif
  __syncthreads();
  value = partial[begin];
  for (int other = 1; other < count; ++other) value = combine(value, partial[begin + other]);
  __syncthreads();  // the next call writes `partial` again
  return value;
}

// The same for groups whose `width` threads are spread evenly over the block.
template <int kMaxThreads = 1024, class T, class Combine>
__device__ inline T reduce_interleaved(T value, int width, Combine combine) {
  __shared__ T partial[kMaxThreads];
  const int thread = threadIdx.x;
  int remaining = blockDim.x;
  partial[thread] = value;
  for (; width > 1; width /= 2) {
    __syncthreads();
    remaining /= 2;
    if (thread < remaining) partial[thread] = value = combine(value, partial[thread + remaining]);
  }
  __syncthreads();
  value = partial[thread & (remaining - 1)];
  __syncthreads();  // the next call writes `partial` again
  return value;
}

}  // namespace hotops::simt
