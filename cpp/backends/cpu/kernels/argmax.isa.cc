#include "backends/cpu/kernels/argmax.h"

#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// Finds the first block with the largest value by vectors, and only then the element.
template <class T>
int64_t argmax(const void* input, int64_t count) {
  using W = Wide<T>;
  constexpr int64_t kBlock = 32 * kLanes<T>;
  const T* row = static_cast<const T*>(input);
  const auto larger_or_nan = [](auto a, auto b) { return (b > a) | (b != b) ? b : a; };
  W best = widen(row[0]);
  int64_t index = 0;
  for (int64_t begin = 0; begin < count && best == best; begin += kBlock) {
    const auto term = [=](int64_t i, auto lanes) { return load(row + i, lanes); };
    const W peak = reduce(fold(begin, lesser(count, begin + kBlock), best, term, larger_or_nan),
                          larger_or_nan);
    if (peak == best) continue;
    best = peak;
    index = begin;
  }
  for (; index < count - 1; ++index) {
    if (const W value = widen(row[index]); value == best || value != value) break;
  }
  return index;
}

}  // namespace

ArgmaxKernel argmax_kernel(DType dtype) {
  const auto pick = []<class T>(T) { return &argmax<T>; };
  return is_float(dtype) ? visit_float(dtype, pick) : visit_integer(dtype, pick);
}

}  // namespace hotops::cpu::HOTOPS_ISA
