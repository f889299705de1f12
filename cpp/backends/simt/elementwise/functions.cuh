#pragma once

// The functions that a formula may call. No product here feeds a sum except through fmaf, so a
// compiler has nothing to fuse differently from one kernel to the next.

#include "backends/simt/device/elements.cuh"
#include "ops/gelu_constants.h"

namespace hotops::simt::functions {

using namespace ops::gelu_constants;

template <class V, class Literal>
__device__ __forceinline__ V constant(V, Literal value) {
  return static_cast<V>(value);
}

template <class V>
__device__ __forceinline__ V fma(V a, V b, V c) {
  return a * b + c;
}
__device__ __forceinline__ float fma(float a, float b, float c) { return fmaf(a, b, c); }

template <class V>
__device__ __forceinline__ V relu(V x) {
  return x > 0 ? x : 0;
}
__device__ __forceinline__ float relu(float x) { return x < 0 ? 0.0f : x; }

// NaN in either gives NaN.
template <class V>
__device__ __forceinline__ V at_least(V x, V bound) {
  return x < bound || bound != bound ? bound : x;
}
template <class V>
__device__ __forceinline__ V at_most(V x, V bound) {
  return x > bound || bound != bound ? bound : x;
}

// The divisor lies from 1 to 2, where the quick division is accurate.
__device__ __forceinline__ float sigmoid(float x) {
  const float small = expf(-fabsf(x));
  return __fdividef(x < 0 ? small : 1.0f, 1.0f + small);
}

// The fit is half the work of erfcf, and does not cancel as 1 + erff does.
__device__ __forceinline__ float normal_distribution(float x) {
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

__device__ __forceinline__ float exp(float x) { return expf(x); }
__device__ __forceinline__ float tanh(float x) { return tanhf(x); }
__device__ __forceinline__ float silu(float x) { return x * sigmoid(x); }
__device__ __forceinline__ float gelu(float x) { return x * normal_distribution(x); }
__device__ __forceinline__ float gelu_tanh(float x) {
  return x * sigmoid(x * fmaf(x * x, float(kTanhCubic), float(kTanhLinear)));
}

#define HOTOPS_FORMULA __device__ __forceinline__
#include "formulas.inc"

}  // namespace hotops::simt::functions
