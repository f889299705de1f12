#include "backends/cpu/kernels/gated_norm.h"

#include "backends/cpu/simd/math.h"
#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T>
void gated_norm(void* out, const void* input, const void* gate, const void* weight, int64_t count,
                double eps, bool is_silu) {
  using W = Wide<T>;
  const T* const row = static_cast<const T*>(input);
  const double squares = sum_over<W>(count, [=](int64_t i, auto lanes) {
    const Vec<W> x = load(row + i, lanes);
    return x * x;
  });
  const auto scale = static_cast<W>(1 / __builtin_sqrt(squares / count + eps));
  for_each_vector<T>(count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    const Vec<W> z = load(static_cast<const T*>(gate) + i, lanes);
    const Vec<W> opening = (is_silu ? z : splat(W{1})) / one_plus_exp(-z);
    const Vec<W> x = load(row + i, lanes) * scale * load(static_cast<const W*>(weight) + i, lanes);
    store(static_cast<T*>(out) + i, x * opening, lanes);
  });
}

}  // namespace

GatedNormKernel gated_norm_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &gated_norm<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
