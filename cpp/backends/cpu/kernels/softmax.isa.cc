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
  const auto widen_once = [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    const Vec<W> value = load(row + i, lanes);
    if constexpr (!std::is_same_v<T, W>) store(weights + i, value, lanes);
    return value;
  };
  const W peak = max_lanes(
      fold(0, count, -kInfinity<W>, widen_once, [](auto x, auto y) { return max(x, y); }));
  const W* scores = static_cast<const W*>(std::is_same_v<T, W> ? input : scratch);
  store_each(weights, count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    return exp_nonpositive(load(scores + i, lanes) - peak);
  });
  const auto scale = static_cast<W>(1 / sum(weights, count));
  store_each(static_cast<T*>(out), count,
             [=](int64_t i, auto lanes) { return load(weights + i, lanes) * scale; });
}

template <class T>
void log_softmax(void* out, const void* input, int64_t count, void*) {
  using W = Wide<T>;
  const T* row = static_cast<const T*>(input);
  const auto score = [=](int64_t i, auto lanes)
                         HOTOPS_INLINE_LAMBDA { return load(row + i, lanes); };
  const W peak =
      max_lanes(fold(0, count, -kInfinity<W>, score, [](auto x, auto y) { return max(x, y); }));
  const double total = sum_over<W>(count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    return exp_nonpositive(score(i, lanes) - peak);
  });
  // Apart from the peak, whose size would round it away.
  const auto log_total = static_cast<W>(__builtin_log(total));
  store_each(static_cast<T*>(out), count,
             [=](int64_t i, auto lanes) { return score(i, lanes) - peak - log_total; });
}

template <class T>
void sigmoid(void* out, const void* input, int64_t count, void*) {
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    return 1 / one_plus_exp(-load(static_cast<const T*>(input) + i, lanes));
  });
}

}  // namespace

SoftmaxKernel sigmoid_kernel(DType dtype) {
  return dtype == DType::kFloat32 ? sigmoid<float> : sigmoid<double>;
}

SoftmaxKernel softmax_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &softmax<T>; });
}

SoftmaxKernel log_softmax_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &log_softmax<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
