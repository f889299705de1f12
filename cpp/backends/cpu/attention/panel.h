#pragma once

// A panel is a matrix with a lane for each of `kRows` queries, and a line for each element of a
// head or for each key.

#include "backends/cpu/attention/kernels.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

// The panels of some rows, and their softmax so far, which has one line each.
template <class W>
struct Panel {
  int64_t first_row, rows;
  W* queries;
  W* sums;
  W* highest;
  W* total;
  W* decay;  // brings the earlier sums to the latest `highest`
};

// Calls `visit(offset)` for each vector in use of `count` lines.
template <int kRows, class W, class Visit>
HOTOPS_INLINE void for_each_in_panel(const Panel<W>& panel, int64_t count, Visit visit) {
  for (int64_t first = 0, rows = panel.rows; first < rows; first += kLanes<W>) {
#pragma GCC unroll 4
    for (int64_t at = first; at < count * kRows; at += kRows) visit(at);
  }
}

constexpr int kWeighedAtOnce = 4;

// Turns the scores of `keys` into weights, and gives 0 to the rest of `lines`, of which there is a
// multiple of kWeighedAtOnce. `put(to, first, second)` stores those of two lines.
template <int kRows, class W, class Put>
void weigh(const Panel<W>& panel, W* scores, Range keys, Range lines, Put put) {
  constexpr int kStep = kWeighedAtOnce * kRows;
  fill(scores + lines.begin * kRows, (keys.begin - lines.begin) * kRows, kHidden<W>);
  fill(scores + keys.end * kRows, (lines.end - keys.end) * kRows, kHidden<W>);
  W *const begin = scores + lines.begin * kRows, *const end = scores + lines.end * kRows;
  for (int64_t at = 0; at < panel.rows; at += kLanes<W>) {
    const Vec<W> kept = load(panel.highest + at);
    Vec<W> highest = kept;
    for (const W* line = begin + at; line < end; line += kStep) {
      // Each chain starts from a number, so that a NaN is passed over.
      const Vec<W> first = max(max(kept, load(line)), load(line + kRows));
      highest = max(highest, max(max(first, load(line + 2 * kRows)), load(line + 3 * kRows)));
    }
    const Vec<W> shift = shift_for(highest), decay = exp_nonpositive(kept - shift);
    Vec<W> total{};
    for (W* line = begin + at; line < end; line += kStep) {
      const auto weight = [=](int i) HOTOPS_INLINE_LAMBDA {
        return exp_nonpositive(load(line + i * kRows) - shift);
      };
      const Vec<W> a = weight(0), b = weight(1), c = weight(2), d = weight(3);
      put(line, a, b);
      put(line + 2 * kRows, c, d);
      total += (a + b) + (c + d);
    }
    store(panel.highest + at, highest);
    store(panel.decay + at, decay);
    store(panel.total + at, fma(load(panel.total + at), decay, total));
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
