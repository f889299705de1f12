#pragma once

// The innermost kernels of the tile path. A panel is a matrix with a lane for each of a few
// queries, and a line for each element of a head or for each key. `kVectors` of a line are in use.

#include "backends/cpu/attention/paths.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

template <class W>
constexpr int kPanelRows = TilePath<W>::kPanelRows;

// A product computes this many lines at once, in registers.
constexpr int kLinesAtOnce = kHasManyRegisters ? 8 : 4;

// Line i becomes the sum of factors[i * line_stride + step * step_stride] * panel[step].
template <class W, int kVectors>
HOTOPS_INLINE void multiply(Vec<W> (&sums)[kLinesAtOnce][kVectors], const W* factors,
                            int64_t line_stride, int64_t step_stride, const W* panel,
                            int64_t steps) {
  HOTOPS_UNROLL
  for (int line = 0; line < kLinesAtOnce; ++line) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) sums[line][i] = Vec<W>{};
  }
#pragma GCC unroll 2
  for (int64_t step = 0; step < steps; ++step, factors += step_stride, panel += kPanelRows<W>) {
    Vec<W> lanes[kVectors];
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      lanes[i] = load(panel + i * kLanes<W>);
      keep_in_register(lanes[i]);
    }
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line) {
      const Vec<W> factor = splat(factors[line * line_stride]);
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) sums[line][i] = fma(factor, lanes[i], sums[line][i]);
    }
  }
}

// Rounds `count` up to kLinesAtOnce.
template <class W, int kVectors>
void score_keys(W* scores, const W* keys, int64_t stride, int64_t count, const W* queries,
                int64_t size) {
  for (int64_t key = 0; key < count; key += kLinesAtOnce) {
    Vec<W> sums[kLinesAtOnce][kVectors];
    multiply(sums, keys + key * stride, stride, 1, queries, size);
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line, scores += kPanelRows<W>) {
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) store(scores + i * kLanes<W>, sums[line][i]);
    }
  }
}

template <class W>
struct PanelSoftmax {
  W highest[kPanelRows<W>];
  W total[kPanelRows<W>];
  W decay[kPanelRows<W>];  // brings the earlier sums to the latest `highest`
};

// Turns scores into weights.
template <class W, int kVectors>
void update_softmax(PanelSoftmax<W>& softmax, W* scores, int64_t count) {
  Vec<W> highest[kVectors], shift[kVectors], total[kVectors];
  HOTOPS_UNROLL
  for (int i = 0; i < kVectors; ++i) highest[i] = load(softmax.highest + i * kLanes<W>);
  for (int64_t key = 0; key < count; ++key) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      highest[i] = max(highest[i], load(scores + key * kPanelRows<W> + i * kLanes<W>));
    }
  }
  HOTOPS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const int at = i * kLanes<W>;
    shift[i] = shift_for(highest[i]);
    store(softmax.decay + at, exp_nonpositive(load(softmax.highest + at) - shift[i]));
    store(softmax.highest + at, highest[i]);
    total[i] = Vec<W>{};
  }
  for (int64_t key = 0; key < count; ++key, scores += kPanelRows<W>) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const Vec<W> weight = exp_nonpositive(load(scores + i * kLanes<W>) - shift[i]);
      store(scores + i * kLanes<W>, weight);
      total[i] += weight;
    }
  }
  HOTOPS_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const int at = i * kLanes<W>;
    store(softmax.total + at, fma(load(softmax.total + at), load(softmax.decay + at), total[i]));
  }
}

// Rounds `size` up to kLinesAtOnce.
template <class W, int kVectors>
void add_values(W* sums, int64_t size, const W* decay, const W* values, int64_t stride,
                int64_t count, const W* weights) {
  for (int64_t element = 0; element < size; element += kLinesAtOnce) {
    Vec<W> added[kLinesAtOnce][kVectors];
    multiply(added, values + element, 1, stride, weights, count);
    HOTOPS_UNROLL
    for (int line = 0; line < kLinesAtOnce; ++line, sums += kPanelRows<W>) {
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) {
        const int at = i * kLanes<W>;
        store(sums + at, fma(load(sums + at), load(decay + at), added[line][i]));
      }
    }
  }
}

template <class W>
struct PanelKernels {
  decltype(&score_keys<W, 1>) score;
  decltype(&update_softmax<W, 1>) weigh;
  decltype(&add_values<W, 1>) add;
};

// By the number of vectors in use, less 1.
template <class W>
constexpr PanelKernels<W> kPanelKernels[TilePath<W>::kPanelVectors] = {
    {score_keys<W, 1>, update_softmax<W, 1>, add_values<W, 1>},
    {score_keys<W, 2>, update_softmax<W, 2>, add_values<W, 2>},
    {score_keys<W, 3>, update_softmax<W, 3>, add_values<W, 3>}};

// Like `add_values`, to the bit, but for hidden values that a weight of 0 would not cancel.
template <class W>
void add_visible_values(W* sums, int64_t size, const W* decay, const W* values, int64_t stride,
                        int64_t count, const W* weights, const W* scores, int64_t rows) {
  for (int64_t element = 0; element < size; ++element, sums += kPanelRows<W>) {
    for (int64_t at = 0; at < rows; at += kLanes<W>) {
      Vec<W> added{};
      for (int64_t key = 0, line = at; key < count; ++key, line += kPanelRows<W>) {
        const Vec<W> value = splat(values[key * stride + element]);
        added =
            fma(load(scores + line) == kHidden<W> ? Vec<W>{} : value, load(weights + line), added);
      }
      store(sums + at, fma(load(sums + at), load(decay + at), added));
    }
  }
}

template <class W, int kDistance = 1>
HOTOPS_INLINE void transpose_square(Vec<W>* square) {
  HOTOPS_UNROLL
  for (int i = 0; i < kLanes<W>; ++i) {
    if (i & kDistance) continue;
    const Vec<W> x = square[i], y = square[i + kDistance];
    square[i] = shuffle<Unzip<W, kDistance, false>>(x, y);
    square[i + kDistance] = shuffle<Unzip<W, kDistance, true>>(x, y);
  }
  if constexpr (2 * kDistance < kLanes<W>) transpose_square<W, 2 * kDistance>(square);
}

// Rounds both lengths up to whole vectors.
template <class W>
void transpose(W* to, int64_t to_stride, const W* from, int64_t from_stride, int64_t lines,
               int64_t length) {
  constexpr int kSide = kLanes<W>;
  for (int64_t line = 0; line < lines; line += kSide) {
    for (int64_t at = 0; at < length; at += kSide) {
      Vec<W> square[kSide];
      HOTOPS_UNROLL
      for (int i = 0; i < kSide; ++i) square[i] = load(from + (line + i) * from_stride + at);
      transpose_square<W>(square);
      HOTOPS_UNROLL
      for (int i = 0; i < kSide; ++i) store(to + (at + i) * to_stride + line, square[i]);
    }
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
