#include "backends/cpu/kernels/norm.h"

#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// Writes (x - mean) / sqrt(mean((x - mean)^2) + eps) * weight + bias.
template <class T, class Centre>
HOTOPS_INLINE void normalize(T* out, const T* input, const Wide<T>* weight, const Wide<T>* bias,
                             int64_t count, double eps, Centre centre) {
  using W = Wide<T>;
  const double squares = sum_over<W>(count, [=](int64_t i, auto lanes) {
    const Vec<W> x = centre(load(input + i, lanes));
    return x * x;
  });
  const auto scale = static_cast<W>(1 / __builtin_sqrt(squares / count + eps));
  store_each(out, count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    Vec<W> x = centre(load(input + i, lanes)) * scale;
    if (weight != nullptr) x *= load(weight + i, lanes);
    if (bias != nullptr) x += load(bias + i, lanes);
    return x;
  });
}

template <class T>
void rms_norm(void* out, const void* input, const void* weight, int64_t count, double eps) {
  normalize<T>(static_cast<T*>(out), static_cast<const T*>(input),
               static_cast<const Wide<T>*>(weight), nullptr, count, eps, [](auto x) { return x; });
}

template <class T>
void layer_norm(void* out, const void* input, const void* weight, const void* bias, int64_t count,
                double eps) {
  using W = Wide<T>;
  const T* row = static_cast<const T*>(input);
  auto mean = static_cast<W>(sum(row, count) / count);
  // Where the variance is next to nothing, the sum's rounding error would be scaled up to about 1.
  const double error =
      sum_over<W>(count, [=](int64_t i, auto lanes) { return load(row + i, lanes) - mean; });
  mean += static_cast<W>(error / count);
  normalize<T>(static_cast<T*>(out), row, static_cast<const W*>(weight),
               static_cast<const W*>(bias), count, eps, [mean](auto x) { return x - mean; });
}

template <class T>
void add_to_residual(void* residual, const void* input, int64_t count) {
  store_each(static_cast<T*>(residual), count, [=](int64_t i, auto lanes) {
    return load(static_cast<const T*>(residual) + i, lanes) +
           load(static_cast<const T*>(input) + i, lanes);
  });
}

}  // namespace

ResidualKernel residual_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &add_to_residual<T>; });
}

RmsNormKernel rms_norm_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &rms_norm<T>; });
}

LayerNormKernel layer_norm_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &layer_norm<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
