#pragma once

// Reductions over a row. Their order depends on its length alone.

#include <utility>

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {

template <class W>
constexpr W kInfinity = static_cast<W>(__builtin_inf());

// Each lane's own number, in the type that comparing two Vec<W> gives.
template <class W>
HOTOPS_INLINE auto lane_numbers() {
  return []<int... kLane>(std::integer_sequence<int, kLane...>) {
    return decltype(Vec<W>{} < W{}){kLane...};
  }(std::make_integer_sequence<int, kLanes<W>>());
}

// Sets the lanes from `count` on to `fill`.
template <class W>
HOTOPS_INLINE Vec<W> pad(Vec<W> vector, int count, W fill) {
  const auto numbers = lane_numbers<W>();
  return numbers < static_cast<std::remove_cvref_t<decltype(numbers[0])>>(count) ? vector
                                                                                 : splat(fill);
}
template <class W>
HOTOPS_INLINE Vec<W> pad(Vec<W> vector, AllLanes, W) {
  return vector;
}

// Combines `term(offset, lanes)` over the elements from `begin` to `end`, in four chains.
template <class W, class Term, class Combine>
HOTOPS_INLINE Vec<W> fold(int64_t begin, int64_t end, W neutral, Term term, Combine combine) {
  constexpr int kStep = kLanes<W>;
  Vec<W> a = splat(neutral), b = a, c = a, d = a;
  for (; begin + 4 * kStep <= end; begin += 4 * kStep) {
    a = combine(a, term(begin, AllLanes{}));
    b = combine(b, term(begin + kStep, AllLanes{}));
    c = combine(c, term(begin + 2 * kStep, AllLanes{}));
    d = combine(d, term(begin + 3 * kStep, AllLanes{}));
  }
  for_each_vector<W>(end - begin, [&](int64_t i, auto lanes) {
    a = combine(a, pad(term(begin + i, lanes), lanes, neutral));
  });
  return combine(combine(a, b), combine(c, d));
}

constexpr int64_t kSumBlock = 2048;

// In blocks, so that a long row loses no more precision than a short one.
template <class W, class Term>
HOTOPS_INLINE double sum_over(int64_t count, Term term) {
  double total = 0;
  for (int64_t begin = 0; begin < count; begin += kSumBlock) {
    total += sum_lanes(fold<W>(begin, lesser(count, begin + kSumBlock), 0, term,
                               [](auto x, auto y) { return x + y; }));
  }
  return total;
}

template <class T>
HOTOPS_INLINE double sum(const T* row, int64_t count) {
  return sum_over<Wide<T>>(count, [=](int64_t i, auto lanes) { return load(row + i, lanes); });
}

}  // namespace hotops::cpu::HOTOPS_ISA
