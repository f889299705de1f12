#pragma once

// The innermost kernels of the decode path. They read keys and values of type T where they lie, in
// whole vectors, and meanwhile prefetch the tokens that are needed next.

#include "backends/cpu/attention/rows.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

constexpr int kStreamKeys = 32;
constexpr int kStreamRows = 4;

// Offsets come in arrays whose unused part repeats a valid offset, up to a multiple of this.
constexpr int kKeysAtOnce = 4;

// Tokens to prefetch, and the length of each.
struct Upcoming {
  Tokens tokens;
  int64_t bytes;

  HOTOPS_INLINE void prefetch(int64_t token, int64_t begin, int64_t end) const {
    const uintptr_t row = address_of(tokens.first) + tokens.offsets[token];
    for (int64_t at = begin; at < end; at += kCacheLineBytes) prefetch_to_l1(row + at);
  }
};

// Takes every other run of `kRun` lanes within each 16 bytes, or else within the whole vector, from
// `x` and then from `y`: the shuffles that are cheapest.
template <class W, int kRun, bool kIsOdd>
struct EveryOther {
  static constexpr int of(int lane, int lanes) {
    const int block = kRun * sizeof(W) < 16 ? 16 / sizeof(W) : lanes;
    const int within = lane % block, half = within % (block / 2);
    return (within < block / 2 ? 0 : lanes) + lane - within + (half / kRun * 2 + kIsOdd) * kRun +
           half % kRun;
  }
};

// Lane i of the result is the sum of the lanes of vector i.
template <class W, int kCount = kLanes<W>>
HOTOPS_INLINE Vec<W> sum_each(const Vec<W>* vectors) {
  if constexpr (kCount == 1) {
    return vectors[0];
  } else {
    constexpr int kRun = kCount * sizeof(W) <= 16 ? 1 : 16 / sizeof(W);
    const Vec<W> x = sum_each<W, kCount / 2>(vectors);
    const Vec<W> y = sum_each<W, kCount / 2>(vectors + kCount / 2);
    return shuffle<EveryOther<W, kRun, false>>(x, y) + shuffle<EveryOther<W, kRun, true>>(x, y);
  }
}

// Writes whole vectors of scores, in rows that are kStreamKeys apart.
template <class T, int kRows, class W = Wide<T>>
void stream_scores(W* scores, const W* queries, int64_t size, Tokens keys, int64_t count,
                   Upcoming upcoming) {
  constexpr int kKeys = kRows < 4 || kHasManyRegisters ? kKeysAtOnce : kKeysAtOnce / 2;
  const int64_t query_stride = padded(size);
  Vec<W> products[kRows][kStreamKeys];
  int64_t first = 0;
  for (; first < count; first += kKeys) {
    Vec<W> sums[kRows][kKeys];
    const T* rows[kKeys];
    HOTOPS_UNROLL
    for (int key = 0; key < kKeys; ++key) {
      upcoming.prefetch(first + key, 0, upcoming.bytes);
      rows[key] = as<T>(keys.first + keys.offsets[first + key]);
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) sums[row][key] = Vec<W>{};
    }
    for (int64_t at = 0; at < size; at += kLanes<W>) {
      Vec<W> query[kRows];
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) query[row] = load(queries + row * query_stride + at);
      HOTOPS_UNROLL
      for (int key = 0; key < kKeys; ++key) {
        Vec<W> elements = load(rows[key] + at);
        keep_in_register(elements);
        HOTOPS_UNROLL
        for (int row = 0; row < kRows; ++row)
          sums[row][key] = fma(query[row], elements, sums[row][key]);
      }
    }
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HOTOPS_UNROLL
      for (int key = 0; key < kKeys; ++key) products[row][first + key] = sums[row][key];
    }
  }
  for (; first % kLanes<W> != 0; ++first) {
    for (int row = 0; row < kRows; ++row) products[row][first] = Vec<W>{};
  }
  for (int row = 0; row < kRows; ++row) {
    for (int64_t key = 0; key < count; key += kLanes<W>) {
      store(scores + row * kStreamKeys + key, sum_each<W>(products[row] + key));
    }
  }
}

// For each row: sums = sums * decay + weights @ values.
template <class W>
struct Weighing {
  W* sums;
  int64_t stride;
  int64_t size;
  const W* decay;
  const W* weights;  // in rows that are kStreamKeys apart
  Tokens values;
  int64_t count;
  Upcoming upcoming;
};

template <class T, int kRows, int kVectors, class W>
HOTOPS_INLINE void stream_columns(const Weighing<W>& job, int64_t at) {
  Vec<W> added[kRows][kVectors];
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) added[row][i] = Vec<W>{};
  }
  const int64_t first_byte = at * sizeof(T);
  const bool prefetches = first_byte < job.upcoming.bytes;
  for (int64_t key = 0; key < job.count; ++key) {
    if (prefetches)
      job.upcoming.prefetch(key, first_byte, first_byte + kVectors * kLanes<T> * sizeof(T));
    const T* const value = as<T>(job.values.first + job.values.offsets[key]) + at;
    Vec<W> weight[kRows];
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) weight[row] = splat(job.weights[row * kStreamKeys + key]);
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      Vec<W> elements = load(value + i * kLanes<T>);
      keep_in_register(elements);
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row)
        added[row][i] = fma(weight[row], elements, added[row][i]);
    }
  }
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    W* const sums = job.sums + row * job.stride + at;
    const Vec<W> decay = splat(job.decay[row]);
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      store(sums + i * kLanes<W>, fma(load(sums + i * kLanes<W>), decay, added[row][i]));
    }
  }
}

template <class T, int kRows, class W = Wide<T>>
void stream_values(const Weighing<W>& given) {
  constexpr int kVectors = kRows < 4 || kHasManyRegisters ? 4 : 2;
  const Weighing<W> job = given;  // no store can change a copy
  int64_t at = 0;
  for (; at + kVectors * kLanes<W> <= job.size; at += kVectors * kLanes<W>) {
    stream_columns<T, kRows, kVectors>(job, at);
  }
  for (; at < job.size; at += kLanes<W>) stream_columns<T, kRows, 1>(job, at);
}

// By the number of rows, less 1.
template <class W>
struct Streams {
  decltype(&stream_scores<W, 1>) scores[kStreamRows];
  decltype(&stream_values<W, 1>) values[kStreamRows];
};

template <class T>
constexpr Streams<Wide<T>> kStreams = {
    {stream_scores<T, 1>, stream_scores<T, 2>, stream_scores<T, 3>, stream_scores<T, 4>},
    {stream_values<T, 1>, stream_values<T, 2>, stream_values<T, 3>, stream_values<T, 4>}};

}  // namespace hotops::cpu::HOTOPS_ISA::attending
