#pragma once

// Elementary functions on vectors, within a few units in the last place. NaN gives NaN.

#include "backends/cpu/simd/vector.h"

namespace hotops::cpu::HOTOPS_ISA {

template <class V>
using LaneOf = std::remove_cvref_t<decltype(V{}[0])>;

template <class T, int kCount>
struct Polynomial {
  T coefficients[kCount];  // from the constant up

  // Times `factor`, at no cost if that is a constant.
  HOTOPS_INLINE Vec<T> operator()(Vec<T> x, T factor = 1) const {
    Vec<T> value = splat(factor * coefficients[kCount - 1]);
#pragma GCC unroll 16
    for (int i = kCount - 2; i >= 0; --i) value = fma(value, x, splat(factor * coefficients[i]));
    return value;
  }
};

// The sum of x^(k - kFirst) / k!, for k from kFirst, which is 0 or 1, to kLast.
template <class T, int kFirst, int kLast>
consteval auto exp_series() {
  Polynomial<T, kLast - kFirst + 1> series{};
  double term = 1;
  for (int k = kFirst; k <= kLast; term /= ++k)
    series.coefficients[k - kFirst] = static_cast<T>(term);
  return series;
}

template <class T>
struct ExpConstants;
template <>
struct ExpConstants<float> {
  using Bits = uint32_t;
  static constexpr int kFractionBits = 23, kBias = 127, kSeriesDegree = 7;
  // A minimax fit of e^rest, within 1e-7 relatively.
  static constexpr Polynomial<float, 6> kExp{
      {1, 0.999999702f, 0.499991477f, 0.166676387f, 0.0418982506f, 0.00829026382f}};
  static constexpr float kLowest = -87.33655f, kHighest = 89;
  static constexpr float kLn2High = 0x1.62e4p-1f, kLn2Low = 0x1.7f7d1cp-20f;
};
template <>
struct ExpConstants<double> {
  using Bits = uint64_t;
  static constexpr int kFractionBits = 52, kBias = 1023, kSeriesDegree = 14;
  static constexpr auto kExp = exp_series<double, 0, 13>();
  static constexpr double kLowest = -708.3964185322642, kHighest = 710;
  static constexpr double kLn2High = 0x1.62e42feep-1, kLn2Low = 0x1.a39ef35793c76p-33;
};

// Splits x into n ln 2 + rest. `power` is 2^n / kDivisor.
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

  V rest, power;
};

// For x <= 0, as in a softmax. Results that would be subnormal, and slow, are 0.
template <class V>
HOTOPS_INLINE V exp_nonpositive(V x) {
  using C = ExpConstants<LaneOf<V>>;
  const ExpParts<V> parts(x);
  return x < C::kLowest ? V{} : C::kExp(parts.rest) * parts.power;
}

// The power is halved so that the largest n still has one, which the smallest then lacks.
template <class V>
HOTOPS_INLINE V one_plus_exp(V x) {
  using C = ExpConstants<LaneOf<V>>;
  const ExpParts<V, 2> parts(max(min(x, splat(C::kHighest)), splat(C::kLowest)));
  return fma(C::kExp(parts.rest, 2), parts.power, splat(LaneOf<V>{1}));
}

// Through exp(2x) - 1, formed without cancellation.
template <class V>
HOTOPS_INLINE V tanh(V x) {
  using T = LaneOf<V>;
  const V saturated = splat(T{20});
  const ExpParts<V> parts(2 * max(min(x, saturated), -saturated));
  static constexpr auto kSeries = exp_series<T, 1, ExpConstants<T>::kSeriesDegree>();
  const V less_one = fma(kSeries(parts.rest) * parts.rest, parts.power, parts.power - 1);
  return less_one / (less_one + 2);
}

}  // namespace hotops::cpu::HOTOPS_ISA
