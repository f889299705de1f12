#include "backends/cpu/kernels/softmax.h"

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T>
void softmax(void* out, const void* input, int64_t count, void* scratch) {
  using W = Wide<T>;
  const T* row = static_cast<const T*>(input);
  W* weights = static_cast<W*>(std::is_same_v<T, W> ? out : scratch);
  const W peak = largest(row, count);
  const double total =
      sum_over<W>(count, [=](int64_t i, auto lanes) __attribute__((always_inline)) {
        const Vec<W> weight = exp_nonpositive(load(row + i, lanes) - peak);
        store(weights + i, weight, lanes);
        return weight;
      });
  const auto scale = static_cast<W>(1 / total);
  for_each_vector<T>(count, [=](int64_t i, auto lanes) {
    store(static_cast<T*>(out) + i, load(weights + i, lanes) * scale, lanes);
  });
}

}  // namespace

SoftmaxKernel softmax_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &softmax<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
