#pragma once

#include "backends/simt/device/dialect.cuh"

// The whole block calls these together.

namespace hotops::simt {

constexpr int kMaxSharingThreads = 1024;

// A stretch of the line on which all threads' amounts lie end to end.
struct Share {
  uint64_t begin, end, total;

  __device__ bool holds(uint64_t point) const { return begin <= point && point < end; }
};

// The share of this thread's group of `width` neighbours. It is also a barrier.
__device__ inline Share share_of(uint64_t amount, int width = 1) {
  constexpr int kRun = 32;
  // The padding spreads the runs over memory banks.
  __shared__ uint64_t within_run[kMaxSharingThreads / kRun][kRun + 1];
  __shared__ uint64_t before_run[kMaxSharingThreads / kRun + 1];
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

// By radix selection, the floor that `wanted` of the words reach which `each(floor so far, visit)`
// lists. Each thread has one digit's bucket. It leaves in `wanted` how many of those that equal the
// floor count, or 0 if all do.
template <class Each>
__device__ __forceinline__ uint64_t floor_of(int word_bits, int digit_bits, uint32_t& wanted,
                                             Each each) {
  __shared__ uint32_t buckets[kMaxSharingThreads];
  struct Choice {
    uint32_t digit, wanted;
  };
  uint64_t floor = 0;
  for (int shift = word_bits; shift > 0 && wanted > 0;) {
    const int bits = shift < digit_bits ? shift : digit_bits;
    shift -= bits;
    const uint32_t last_digit = (1u << bits) - 1;
    buckets[threadIdx.x] = 0;
    __syncthreads();
    each(floor, [&](uint64_t word) {
      if ((word ^ floor) >> shift <= last_digit)
        atomicAdd(&buckets[~word >> shift & last_digit], 1u);
    });
    __syncthreads();
    const Share share = share_of(buckets[threadIdx.x]);
    const auto rest = static_cast<uint32_t>(share.end == wanted ? 0 : wanted - share.begin);
    // Nobody speaks if there are too few words, and then all count.
    const Choice choice =
        announce(share.holds(wanted - 1), Choice{last_digit - threadIdx.x, rest}, Choice{0, 0});
    floor |= uint64_t{choice.digit} << shift;
    wanted = choice.wanted;
  }
  return floor;
}

}  // namespace hotops::simt
