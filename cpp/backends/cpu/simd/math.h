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
  static constexpr float kLowest = -87.33655f, kHighest = 89;
  static constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 0x1.7f7d1cp-20f;
};
template <>
struct ExpConstants<double> {
  using Bits = uint64_t;
  static constexpr int kFractionBits = 52, kBias = 1023, kDegree = 13;
  static constexpr double kLowest = -708.3964185322642, kHighest = 710;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
};

// Splits x into n ln 2 + rest, and e^x into `power` = 2^n / kDivisor and a series times kDivisor.
template <class V, int kDivisor = 1>
struct ExpParts {
  using T = LaneOf<V>;
  using C = ExpConstants<T>;

  HOTOPS_INLINE explicit ExpParts(V x) {
    // Adding this rounds to an integer, and leaves the exponent of the power in the low bits.
    constexpr T kRounder =
        (typename C::Bits{3} << (C::kFractionBits - 1)) + C::kBias - __builtin_ctz(kDivisor);
    const V rounded = fma(x, splat(T(1.4426950408889634)), splat(kRounder));
    const V n = rounded - kRounder;
    rest = fma(n, splat(-C::kLn2Low), fma(n, splat(-C::kLn2High), x));
    power = bits_as<V>(bits_as<Vec<typename C::Bits>>(rounded) << C::kFractionBits);
  }

  // The sum of rest^(k - kFirst) / k!, for k from kFirst to kLast.
  template <int kFirst = 0, int kLast = C::kDegree>
  HOTOPS_INLINE V series() const {
    constexpr T kCoefficient = [] {
      double value = kDivisor;
      for (int k = 2; k <= kFirst; ++k) value /= k;
      return static_cast<T>(value);
    }();
    if constexpr (kFirst == kLast) {
      return splat(kCoefficient);
    } else {
      return fma(series<kFirst + 1, kLast>(), rest, splat(kCoefficient));
    }
  }

  V rest, power;
};

// For x <= 0, as in a softmax. Results that would be subnormal, and slow, are 0.
template <class V>
HOTOPS_INLINE V exp_nonpositive(V x) {
  const ExpParts<V> parts(x);
  return x < ExpConstants<LaneOf<V>>::kLowest ? V{} : parts.series() * parts.power;
}

// The power is halved so that the largest n still has one, which the smallest then lacks.
template <class V>
HOTOPS_INLINE V one_plus_exp(V x) {
  using C = ExpConstants<LaneOf<V>>;
  const V highest = splat(C::kHighest);
  const ExpParts<V, 2> parts(max(x > highest ? highest : x, splat(C::kLowest)));
  return fma(parts.series(), parts.power, splat(LaneOf<V>{1}));
}

// Through exp(2x) - 1, formed without cancellation.
template <class V>
HOTOPS_INLINE V tanh(V x) {
  using T = LaneOf<V>;
  const V saturated = splat(T{20});
  const ExpParts<V> parts(2 * max(x > saturated ? saturated : x, -saturated));
  const V series = parts.template series<1, ExpConstants<T>::kDegree + 1>();
  const V less_one = fma(series * parts.rest, parts.power, parts.power - 1);
  return less_one / (less_one + 2);
}

}  // namespace hotops::cpu::HOTOPS_ISA
