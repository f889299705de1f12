#pragma once

// Elementary functions on vectors, within a few units in the last place. NaN gives NaN.

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class T>
struct ExpConstants;
template <>
struct ExpConstants<float> {
  using Bits = uint32_t;
  static constexpr int kFractionBits = 23, kBias = 127, kDegree = 6;
  static constexpr float kLowest = -86.6f, kHighest = 89;
  static constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 0x1.7f7d1cp-20f;
};
template <>
struct ExpConstants<double> {
  using Bits = uint64_t;
  static constexpr int kFractionBits = 52, kBias = 1023, kDegree = 13;
  static constexpr double kLowest = -707.7, kHighest = 710;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
};

// Splits x into n ln 2 + rest. The power is halved so that the largest n still has one.
template <class V>
struct ExpParts {
  using T = LaneOf<V>;
  using C = ExpConstants<T>;

  HOTOPS_INLINE explicit ExpParts(V x) {
    // Adding this rounds to an integer, and leaves the exponent of 2^(n - 1) in the low bits.
    constexpr T kRounder = (typename C::Bits{3} << (C::kFractionBits - 1)) + C::kBias - 1;
    const V rounded = fma(x, splat(T(1.4426950408889634)), splat(kRounder));
    const V n = rounded - kRounder;
    rest = fma(n, splat(-C::kLn2Low), fma(n, splat(-C::kLn2High), x));
    half_power = bits_as<V>(bits_as<Vec<typename C::Bits>>(rounded) << C::kFractionBits);
  }

  // Twice the sum of rest^(k - kFirst) / k!, for k from kFirst to kLast.
  template <int kFirst, int kLast>
  HOTOPS_INLINE V doubled_series() const {
    constexpr T kCoefficient = [] {
      double value = 2;
      for (int k = 2; k <= kFirst; ++k) value /= k;
      return static_cast<T>(value);
    }();
    if constexpr (kFirst == kLast) {
      return splat(kCoefficient);
    } else {
      return fma(doubled_series<kFirst + 1, kLast>(), rest, splat(kCoefficient));
    }
  }

  V rest, half_power;
};

// For x <= 0, as in a softmax. Results that would be subnormal, and slow, are 0.
template <class V>
HOTOPS_INLINE V exp_nonpositive(V x) {
  using C = ExpConstants<LaneOf<V>>;
  const ExpParts<V> parts(x);
  return x < C::kLowest ? V{} : parts.template doubled_series<0, C::kDegree>() * parts.half_power;
}

template <class V>
HOTOPS_INLINE V exp(V x) {
  const V highest = splat(ExpConstants<LaneOf<V>>::kHighest);
  return exp_nonpositive(x > highest ? highest : x);
}

// Through exp(2x) - 1, formed without cancellation.
template <class V>
HOTOPS_INLINE V tanh(V x) {
  using T = LaneOf<V>;
  const V saturated = splat(T{20});
  const ExpParts<V> parts(2 * (x > saturated ? saturated : x < -saturated ? -saturated : x));
  const V series = parts.template doubled_series<1, ExpConstants<T>::kDegree + 1>();
  const V less_one = fma(series * parts.rest, parts.half_power, 2 * parts.half_power - 1);
  return less_one / (less_one + 2);
}

}  // namespace hotops::cpu::HOTOPS_ISA
