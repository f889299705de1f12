#pragma once

// The innermost kernels of the decode path. They read keys and values of type T where they lie, in
// whole vectors, and meanwhile prefetch the tokens that are needed next.

#include "backends/cpu/attention/lookahead.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

constexpr int kStreamKeys = 32;
constexpr int kStreamRows = 4;

// Lane i of the result is the sum of the lanes of vector i. If `kSummed` is given, each of
// `vectors` is what this function made of so many.
template <class W, int kCount, int kSummed = 1>
HOTOPS_INLINE Vec<W> sum_each(const Vec<W>* vectors) {
  if constexpr (kCount == kSummed) {
    return vectors[0];
  } else {
    const Vec<W> x = sum_each<W, kCount / 2, kSummed>(vectors);
    const Vec<W> y = sum_each<W, kCount / 2, kSummed>(vectors + kCount / 2 / kSummed);
    return shuffle<Unzip<W, kCount / 2, false>>(x, y) + shuffle<Unzip<W, kCount / 2, true>>(x, y);
  }
}

// Writes whole vectors of scores, in rows that are kStreamKeys apart.
template <class T, int kRows, class W = Wide<T>>
void stream_scores(W* scores, const W* queries, int64_t size, Tokens keys, int64_t count,
                   Lookahead& shared) {
  Lookahead lookahead = shared;  // a copy can stay in registers
  constexpr int kKeys = (kRows < 4 || kHasManyRegisters) && kLanes<W> >= 4 ? 4 : 2;
  const int64_t query_stride = padded(size);
  Vec<W> products[kRows][kStreamKeys / kKeys];
  int64_t first = 0;
  for (; first < count; first += kKeys) {
    if (first % kStrands == 0) lookahead.advance(size * sizeof(T));
    Vec<W> sums[kRows][kKeys];
    const T* rows[kKeys];
    HOTOPS_UNROLL
    for (int key = 0; key < kKeys; ++key) {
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
        const Vec<W> elements = load_factor(rows[key] + at);
        HOTOPS_UNROLL
        for (int row = 0; row < kRows; ++row)
          sums[row][key] = fma(query[row], elements, sums[row][key]);
      }
    }
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      products[row][first / kKeys] = sum_each<W, kKeys>(sums[row]);
    }
  }
  shared = lookahead;
  for (; first % kLanes<W> != 0; first += kKeys) {
    for (int row = 0; row < kRows; ++row) products[row][first / kKeys] = Vec<W>{};
  }
  for (int row = 0; row < kRows; ++row) {
    for (int64_t key = 0; key < count; key += kLanes<W>) {
      store(scores + row * kStreamKeys + key,
            sum_each<W, kLanes<W>, kKeys>(products[row] + key / kKeys));
    }
  }
}

// Brings the states of some rows up to date with a tile's scores and values.
template <class W>
struct Weighing {
  W* states;
  int64_t value_size;
  W* scores;  // in rows that are kStreamKeys apart
  Tokens values;
  int64_t count;
  bool has_hidden;
};

template <class W, int kRows>
struct Weights {
  W of[kRows][kStreamKeys];
};

// Brings a row's sums to a new highest score, which is in some lane of `highest`.
template <class W>
[[gnu::noinline]] void raise_highest(W* state, int64_t value_size, Vec<W> highest) {
  W* const kept = state + highest_in_state(value_size);
  W* const total = state + total_in_state(value_size);
  highest = spread_max(highest);
  const Vec<W> decay = exp_nonpositive(load(kept) - highest);
  store(kept, highest);
  store(total, load(total) * decay);
  for (int64_t at = 0; at < value_size; at += kLanes<W>)
    store(state + at, load(state + at) * decay);
}

// The highest score seldom rises, so the exponentials need not wait to learn whether it does.
template <class W, int kRows>
void update_softmax(Weights<W, kRows>& weights, const Weighing<W>& job) {
  const int64_t count = job.count, stride = state_size(job.value_size);
  W* const scores = job.scores;
  W* const highests = job.states + highest_in_state(job.value_size);
  W* const totals = job.states + total_in_state(job.value_size);
  for (int row = 0; row < kRows; ++row) {
    W* const own = scores + row * kStreamKeys;
    if (const int rest = count % kLanes<W>; rest != 0) {
      W* const tail = own + count - rest;
      store(tail, lane_numbers<W>() < static_cast<W>(rest) ? load(tail) : splat(kHidden<W>));
    }
    const Vec<W> kept = load(highests + row * stride);
    Vec<W> highest = kept;
    for (int64_t at = 0; at < count; at += kLanes<W>) highest = max(highest, load(own + at));
    if (any(bits_as<I32>(highest > kept))) {
      raise_highest(job.states + row * stride, job.value_size, highest);
    }
  }
  // The rows go side by side, as each is one long chain of dependent steps.
  Vec<W> shift[kRows], total[kRows];
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    shift[row] = shift_for(load(highests + row * stride));
    total[row] = load(totals + row * stride);
  }
  for (int64_t at = 0; at < count; at += kLanes<W>) {
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec<W> weight = exp_nonpositive(load(scores + row * kStreamKeys + at) - shift[row]);
      store(weights.of[row] + at, weight);
      total[row] += weight;
    }
  }
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) store(totals + row * stride, total[row]);
}

template <class T, int kVectors, class W, int kRows>
HOTOPS_INLINE void add_columns(const Weights<W, kRows>& weights, const Weighing<W>& job, int64_t at,
                               Lookahead& lookahead) {
  Vec<W> added[kRows][kVectors];
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) added[row][i] = Vec<W>{};
  }
  const auto add = [&](int64_t key) HOTOPS_INLINE_LAMBDA {
    const T* const value = as<T>(job.values.first + job.values.offsets[key]) + at;
    Vec<W> weight[kRows];
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) weight[row] = splat(weights.of[row][key]);
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Vec<W> elements = load_factor(value + i * kLanes<T>);
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row)
        added[row][i] = fma(weight[row], elements, added[row][i]);
    }
  };
  int64_t key = 0;
  for (; kVectors > 1 && key + kStrands <= job.count; key += kStrands) {
    lookahead.advance(kVectors * kLanes<T> * sizeof(T));
    HOTOPS_UNROLL
    for (int i = 0; i < kStrands; ++i) add(key + i);
  }
  for (; key < job.count; ++key) add(key);
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    W* const sums = job.states + row * state_size(job.value_size) + at;
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      store(sums + i * kLanes<W>, load(sums + i * kLanes<W>) + added[row][i]);
    }
  }
}

// Takes `job` by value, so that it can stay in registers.
template <class T, class W, int kRows>
[[gnu::noinline]] void add_values(const Weights<W, kRows>& weights, Weighing<W> job,
                                  Lookahead& shared) {
  constexpr int kVectors = kRows < 4 || kHasManyRegisters ? 4 : 2;
  Lookahead lookahead = shared;
  int64_t at = 0;
  for (; at + kVectors * kLanes<W> <= job.value_size; at += kVectors * kLanes<W>) {
    add_columns<T, kVectors>(weights, job, at, lookahead);
  }
  for (; at < job.value_size; at += kLanes<W>) add_columns<T, 1>(weights, job, at, lookahead);
  shared = lookahead;
}

template <class T, int kRows, class W = Wide<T>>
void stream_values(const Weighing<W>& job, Lookahead& lookahead) {
  Weights<W, kRows> weights;
  update_softmax(weights, job);
  if (!job.has_hidden) return add_values<T>(weights, job, lookahead);

  // A weight of 0 would not cancel a NaN, so each row leaves out the values that it does not see.
  for (int row = 0; row < kRows; ++row) {
    Weights<W, 1> seen;
    int64_t offsets[kStreamKeys];
    Weighing<W> part = job;
    part.states += row * state_size(job.value_size);
    part.values.offsets = offsets;
    part.count = 0;
    for (int64_t key = 0; key < job.count; ++key) {
      seen.of[0][part.count] = weights.of[row][key];
      offsets[part.count] = job.values.offsets[key];
      part.count += job.scores[row * kStreamKeys + key] != kHidden<W>;
    }
    add_values<T>(seen, part, lookahead);
  }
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
