#pragma once

#include "backends/simt/device/ordering.cuh"
#include "backends/simt/device/reduce.cuh"
#include "backends/simt/device/shares.cuh"
#include "backends/simt/device/tile.cuh"
#include "backends/simt/sampling/kernels.h"

namespace hotops::simt {

// A row of logits as a block sees it. Each token has a key, which is larger the earlier it ranks:
// the level of its logit, then its index inverted. So a filter is the lowest key that it keeps.
template <class T>
class RankedRow {
 public:
  __device__ RankedRow(const SamplingParams& p, int64_t row)
      : logits_(static_cast<const T*>(p.logits.data) + row * p.logits.row_stride),
        stride_(p.logits.stride),
        vocabulary_(p.logits.vocabulary),
        span_(p.span),
        token_bits_(p.token_bits) {}

  __device__ T at(int token) const { return logits_[token * stride_]; }
  __device__ int token_of(uint64_t key) const { return ~key & token_mask(); }
  __device__ uint64_t key_of(T logit, int token) const {
    return uint64_t{level_of_float(bits_of(logit), kSign)} << token_bits_ | (~token & token_mask());
  }

  // The filter that drops only NaN and -inf. No filter is lower.
  __device__ uint64_t unfiltered() const { return key_of(from_float<T>(-INFINITY), 0) + 1; }

  __device__ bool keeps(uint64_t filter, T logit, int token) const {
    return to_float(logit) >= to_float(logit_of(filter)) && key_of(logit, token) >= filter;
  }

  // Where the span of this thread's group begins, and where a span ends.
  __device__ int span_begin() const { return threadIdx.x / kSpanThreads * span_; }
  __device__ int span_end(int begin) const { return lesser(begin + span_, vocabulary_); }

  // Calls `visit(logit, token)` for this thread's tokens in their order, and for padding of -inf.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    const int end = span_end(span_begin());
    for (int start = span_begin(); start < end; start += Tile<T>::size(kSpanThreads)) {
      const Window window = Tile<T>::window(start, end, threadIdx.x % kSpanThreads, kSpanThreads);
      Tile<T> tile(-INFINITY);
      tile.load(logits_, stride_, window);
      Tile<T>::each(window, [&](int pack, int item) {
        const int token = static_cast<int>(window.first) + pack * window.step + item;
        visit(tile.get(pack, item), token);
      });
    }
  }

  template <class Visit>
  __device__ __forceinline__ void each_kept(uint64_t filter, Visit visit) const {
    each([&](T logit, int token) {
      if (keeps(filter, logit, token)) visit(logit, token);
    });
  }

  // The key of the token that ranks first, with NaN as +inf, or 0 if there is only -inf.
  __device__ uint64_t first_key() const {
    float peak = -INFINITY;
    int first = -1;
    each([&](T logit, int token) {
      const float value = to_float(logit);
      if (value <= peak) return;
      peak = value == value ? value : INFINITY;
      first = token;
    });
    return reduce(first < 0 ? 0 : key_of(from_float<T>(peak), first), blockDim.x,
                  [](uint64_t a, uint64_t b) { return a > b ? a : b; });
  }

  // The filter that keeps `count` tokens.
  __device__ uint64_t filter_for_top(uint32_t count, int digit_bits) const {
    const auto each_key = [&](uint64_t filter, auto visit) {
      each_kept(at_least_unfiltered(filter),
                [&](T logit, int token) { visit(key_of(logit, token)); });
    };
    return at_least_unfiltered(floor_of(8 * sizeof(T) + token_bits_, digit_bits, count, each_key));
  }

  __device__ T logit_of(uint64_t key) const {
    const uint32_t bits = float_of_level(static_cast<uint32_t>(key >> token_bits_), kSign);
    if constexpr (sizeof(T) == 4) {
      return __uint_as_float(bits);
    } else {
      return {static_cast<uint16_t>(bits)};
    }
  }

 private:
  static constexpr uint32_t kSign = 1u << (8 * sizeof(T) - 1);

  __device__ static uint32_t bits_of(T logit) {
    if constexpr (sizeof(T) == 4) {
      return __float_as_uint(logit);
    } else {
      return logit.bits;
    }
  }

  __device__ uint32_t token_mask() const { return (1u << token_bits_) - 1; }
  __device__ uint64_t at_least_unfiltered(uint64_t filter) const {
    return filter > unfiltered() ? filter : unfiltered();
  }

  const T* logits_;
  int64_t stride_;
  int vocabulary_, span_, token_bits_;
};

}  // namespace hotops::simt
