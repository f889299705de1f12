#include "backends/cpu/kernels/activation.h"

#include "backends/cpu/simd/math.h"
#include "ops/gelu_constants.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using namespace ops::gelu_constants;

HOTOPS_INLINE F32 normal_distribution(F32 x) {
  static constexpr auto kFit = tail_fit<Polynomial<float, kTailTerms>>();
  const F32 t = 1 / fma(max(x, -x), splat(kTailSlope), splat(1.0f));
  const F32 tail = t * kFit(t) * exp_nonpositive(-0.5f * x * x);
  return x < 0 ? tail : 1 - tail;
}

HOTOPS_INLINE F64 normal_distribution(F64 x) {
  for (int lane = 0; lane < kLanes<double>; ++lane)
    x[lane] = 0.5 * __builtin_erfc(-kRootHalf * x[lane]);
  return x;
}

template <Activation kActivation, class V>
HOTOPS_INLINE V activate(V x) {
  using W = LaneOf<V>;
  if constexpr (kActivation == Activation::kRelu) {
    return max(x, V{});
  } else if constexpr (kActivation == Activation::kSigmoid) {
    return 1 / one_plus_exp(-x);
  } else if constexpr (kActivation == Activation::kSilu) {
    return x / one_plus_exp(-x);
  } else if constexpr (kActivation == Activation::kGelu) {
    return x * normal_distribution(x);
  } else {
    return x / one_plus_exp(x * fma(x * x, splat(W(-kTanhCubic)), splat(W(-kTanhLinear))));
  }
}

template <Activation kActivation, class T>
void activate_row(void* out, const void* input, int64_t count) {
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    return activate<kActivation>(load(static_cast<const T*>(input) + i, lanes));
  });
}

template <class T>
void silu_and_mul(void* out, const void* gate, const void* up, int64_t count) {
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    return activate<Activation::kSilu>(load(static_cast<const T*>(gate) + i, lanes)) *
           load(static_cast<const T*>(up) + i, lanes);
  });
}

}  // namespace

ActivationKernel activation_kernel(Activation activation, DType dtype) {
  if (!is_float(dtype)) {
    return visit_integer(dtype, []<class T>(T) { return &activate_row<Activation::kRelu, T>; });
  }
  return visit_float(dtype, [activation]<class T>(T) {
    using enum Activation;
    constexpr ActivationKernel kKernels[] = {activate_row<kRelu, T>, activate_row<kSigmoid, T>,
                                             activate_row<kSilu, T>, activate_row<kGelu, T>,
                                             activate_row<kGeluTanh, T>};
    return kKernels[static_cast<int>(activation)];
  });
}

GatedKernel silu_and_mul_kernel(DType dtype) {
  return visit_float(dtype, []<class T>(T) { return &silu_and_mul<T>; });
}

}  // namespace hotops::cpu::HOTOPS_ISA
