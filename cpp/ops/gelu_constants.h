#pragma once

// Vendors' compilers see this, so it is C++17.

namespace hotops::ops::gelu_constants {

constexpr double kRootHalf = 0.7071067811865476;

// The tail of the normal distribution is t P(t) exp(-x^2 / 2), with t = 1 / (1 + kTailSlope |x|).
// P is a least-squares fit, within 2e-7 relatively.
constexpr float kTailSlope = static_cast<float>(0.4 * kRootHalf);
constexpr int kTailTerms = 9;

// As a `Polynomial`, which is an array of P's coefficients from the constant up in a struct.
template <class Polynomial>
static constexpr Polynomial tail_fit() {
  return {{0.11282295f, 0.113112777f, 0.101792157f, 0.0930808857f, 0.0491006412f, 0.0295371674f,
           0.0555959307f, -0.0772195384f, 0.0221771281f}};
}

// With u = sqrt(2 / pi) (x + 0.044715 x^3), (1 + tanh(u)) / 2 is sigmoid(2 u), which does not
// cancel for a negative u. These are the terms of 2 u.
constexpr double kTanhLinear = 2 * 0.7978845608028654, kTanhCubic = kTanhLinear * 0.044715;

}  // namespace hotops::ops::gelu_constants
