#pragma once

// No product here feeds a sum except through fmaf, so a compiler has nothing to fuse differently
// from one kernel to the next.

#include "backends/simt/device/elements.cuh"
#include "backends/simt/elementwise/kernels.h"
#include "ops/gelu_constants.h"

namespace hotops::simt {

// The divisor lies from 1 to 2, where the quick division is accurate.
__device__ __forceinline__ float sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return __fdividef(x < 0 ? small : 1.0f, 1.0f + small);
}

// The fit is half the work of erfcf, and does not cancel as 1 + erff does.
__device__ __forceinline__ float normal_distribution(float x) {
  using namespace ops::gelu_constants;
  struct Polynomial {
    float coefficients[kTailTerms];
  };
  constexpr auto kFit = tail_fit<Polynomial>();
  const float t = __fdividef(1.0f, fmaf(fabsf(x), kTailSlope, 1.0f));
  float fit = kFit.coefficients[kTailTerms - 1];
#pragma unroll
  for (int i = kTailTerms - 2; i >= 0; --i) fit = fmaf(fit, t, kFit.coefficients[i]);
  const float bell = __expf(-0.5f * x * x);
  return x < 0 ? t * fit * bell : fmaf(-(t * fit), bell, 1.0f);
}

template <Operation kOperation>
__device__ __forceinline__ float compute(float x, float y, float alpha) {
  if constexpr (kOperation == Operation::kAdd) {
    return fmaf(y, alpha, x);
  } else if constexpr (kOperation == Operation::kMul) {
    return x * y;
  } else if constexpr (kOperation == Operation::kSiluAndMul) {
    return x * sigmoid(x) * y;
  } else if constexpr (kOperation == Operation::kRelu) {
    return x < 0 ? 0.0f : x;
  } else if constexpr (kOperation == Operation::kSigmoid) {
    return sigmoid(x);
  } else if constexpr (kOperation == Operation::kSilu) {
    return x * sigmoid(x);
  } else if constexpr (kOperation == Operation::kGelu) {
    return x * normal_distribution(x);
  } else {
    using namespace ops::gelu_constants;
    return x * sigmoid(x * fmaf(x * x, float(kTanhCubic), float(kTanhLinear)));
  }
}

// In sums and products, signed integers wrap around as the unsigned ones of their width do.
template <Operation kOperation, class T>
__device__ __forceinline__ T apply(T x, T y, const ElementwiseArgs& args) {
  if constexpr (std::is_integral_v<T> && kOperation == Operation::kRelu) {
    return x > 0 ? x : T{0};
  } else if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    return static_cast<T>(kOperation == Operation::kAdd
                              ? x + static_cast<Wide>(args.integer_alpha) * y
                              : Wide{x} * y);
  } else {
    return from_float<T>(compute<kOperation>(to_float(x), to_float(y), args.alpha));
  }
}

}  // namespace hotops::simt
