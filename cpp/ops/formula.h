#pragma once

// Vendors' compilers see this, so it is C++17.

#include "core/dtype.h"

namespace hotops::ops {

// What the scalar expression of a family's member is applied to.
enum class Family : uint8_t {
  kUnary,        // x is `input`
  kBinary,       // x is `input`, and y is `other`, which broadcasts with it or is a number
  kGated,        // x and y are the halves of the last axis of `input`
  kInterleaved,  // x and y are its even and odd elements
  kReducing,     // x is `input`, and the values are summed along some of its axes
};

enum class Integers : uint8_t {
  kRefused,
  kWrapped,   // it adds and multiplies, so a signed integer may be computed as an unsigned one
  kCompared,  // it needs the sign, and cannot overflow
};

// The generated formulas.h lists these as `kFormulas`, the reducing ones last. A back end defines
// the functions that they may call, and then includes formulas.inc, which gives it
// `compute<index>(x, y, first, second)`.
struct Formula {
  int index;
  Family family;
  Integers integers;
  bool is_cheap;      // it calls no transcendental function
  bool averages;      // its sum is divided by the number of terms
  bool names_second;  // of its two numbers
  const char* text;
};

// Calls `visit` with `index` as a constant. It is from kBegin on, and below kEnd.
template <class Result, int kBegin, int kEnd, class Visit>
static Result visit_index([[maybe_unused]] int index, [[maybe_unused]] Visit visit) {
  if constexpr (kBegin == kEnd) {
    return {};
  } else {
    if (index == kBegin) return visit(std::integral_constant<int, kBegin>{});
    return visit_index<Result, kBegin + 1, kEnd>(index, visit);
  }
}

// Calls `visit` with a value of the type that holds integers of `dtype` for a formula.
template <Integers kIntegers, class Visit>
static auto visit_formula_integer(DType dtype, Visit visit) {
  if constexpr (kIntegers == Integers::kCompared) {
    return visit_integer(dtype, visit);
  } else {
    return visit_width(dtype, visit);
  }
}

}  // namespace hotops::ops
