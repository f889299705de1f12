#include "backends/cpu/kernels/weighted_sum.h"

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T, class Out>
void weighted_sum(void* out, const void* start, const WeightedRows& terms, int64_t length) {
  using W = Wide<T>;
  const int count = terms.count;
  const T* rows[WeightedRows::kMost];
  Vec<W> weights[WeightedRows::kMost];
  for (int j = 0; j < count; ++j) {
    rows[j] = static_cast<const T*>(terms.rows[j]);
    weights[j] = splat(static_cast<W>(terms.weights[j]));
  }
  store_each(static_cast<Out*>(out), length, [&](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    Vec<W> sum = start ? load(static_cast<const W*>(start) + i, lanes) : Vec<W>{};
    for (int j = 0; j < count; ++j) sum = fma(load(rows[j] + i, lanes), weights[j], sum);
    return sum;
  });
}

}  // namespace

WeightedSumKernel weighted_sum_kernel(DType dtype, bool is_partial) {
  return visit_float(dtype, [=]<class T>(T) {
    return is_partial ? &weighted_sum<T, Wide<T>> : &weighted_sum<T, T>;
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
