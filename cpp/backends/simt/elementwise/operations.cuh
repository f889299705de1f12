#pragma once

// No product here feeds a sum except through fmaf, so a compiler has nothing to fuse differently
// from one kernel to the next.

#include "backends/simt/device/elements.cuh"
#include "backends/simt/elementwise/kernels.h"

namespace hotops::simt {

// The divisor lies from 1 to 2, where the quick division is accurate.
__device__ __forceinline__ float sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return __fdividef(x < 0 ? small : 1.0f, 1.0f + small);
}

// The CPU's fit of the tail, which is half the work of erfcf and does not cancel as 1 + erff does.
__device__ __forceinline__ float normal_distribution(float x) {
  constexpr float kFit[] = {0.0221771281f, -0.0772195384f, 0.0555959307f,
                            0.0295371674f, 0.0491006412f,  0.0930808857f,
                            0.101792157f,  0.113112777f,   0.11282295f};
  const float t = __fdividef(1.0f, fmaf(fabsf(x), 0.282842712f, 1.0f));
  float fit = kFit[0];
#pragma unroll
  for (int i = 1; i < 9; ++i) fit = fmaf(fit, t, kFit[i]);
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
    // (1 + tanh(u)) / 2 is sigmoid(2 u), which does not cancel for a negative u.
    constexpr float kScale = 1.59576912f;  // 2 sqrt(2 / pi)
    return x * sigmoid(x * fmaf(x * x, kScale * 0.044715f, kScale));
  }
}

// Signed integers wrap around as the unsigned ones of their width do.
template <Operation kOperation, class T>
__device__ __forceinline__ T apply(T x, T y, const ElementwiseArgs& args) {
  if constexpr (std::is_integral_v<T>) {
    using Wide = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    return static_cast<T>(kOperation == Operation::kAdd
                              ? x + static_cast<Wide>(args.integer_alpha) * y
                              : Wide{x} * y);
  } else {
    return from_float<T>(compute<kOperation>(to_float(x), to_float(y), args.alpha));
  }
}

}  // namespace hotops::simt
