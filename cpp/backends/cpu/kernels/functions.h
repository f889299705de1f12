#pragma once

// The functions that a formula may call, on vectors.

#include "backends/cpu/simd/math.h"
#include "ops/gelu_constants.h"

namespace hotops::cpu::HOTOPS_ISA::functions {

using namespace ops::gelu_constants;
using HOTOPS_ISA::fma;

template <class V>
HOTOPS_INLINE V constant(V, auto value) {
  return splat(static_cast<LaneOf<V>>(value));
}

template <class V>
HOTOPS_INLINE V fma(V a, V b, V c)
  requires std::is_integral_v<LaneOf<V>>
{
  return a * b + c;
}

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

// The power is scaled into the normal range and back, to reach subnormal results and the largest.
template <class V>
HOTOPS_INLINE V exp(V x) {
  using C = ExpConstants<LaneOf<V>>;
  using Bits = Vec<typename C::Bits>;
  const V vanishes = splat(C::kLowest - C::kFractionBits);
  const ExpParts<V> parts(max(min(x, splat(C::kHighest)), vanishes));
  const V scale = x < 0 ? constant(x, 0x1p-96) : constant(x, 0x1p96);
  const Bits power =
      bits_as<Bits>(parts.power) - bits_as<Bits>(scale) + bits_as<Bits>(constant(x, 1));
  return C::kExp(parts.rest) * bits_as<V>(power) * (x < vanishes ? V{} : scale);
}

// All bits set are a NaN. No integer differs from itself.
template <class V>
HOTOPS_INLINE V or_nan_of(V x, V bound) {
  const auto is_nan = bound != bound;
  return bits_as<V>(bits_as<decltype(bound < x)>(x) | is_nan);
}
HOTOPS_INLINE auto at_least(auto x, auto bound) { return or_nan_of(max(x, bound), bound); }
HOTOPS_INLINE auto at_most(auto x, auto bound) { return or_nan_of(min(x, bound), bound); }

HOTOPS_INLINE auto tanh(auto x) { return x == 0 ? x : HOTOPS_ISA::tanh(x); }  // keeps -0
HOTOPS_INLINE auto relu(auto x) { return max(x, decltype(x){}); }
HOTOPS_INLINE auto sigmoid(auto x) { return 1 / one_plus_exp(-x); }
HOTOPS_INLINE auto silu(auto x) { return x / one_plus_exp(-x); }
HOTOPS_INLINE auto gelu(auto x) { return x * normal_distribution(x); }
HOTOPS_INLINE auto gelu_tanh(auto x) {
  return x / one_plus_exp(x * fma(x * x, constant(x, -kTanhCubic), constant(x, -kTanhLinear)));
}

}  // namespace hotops::cpu::HOTOPS_ISA::functions
