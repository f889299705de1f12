#pragma once

// Expressions on values that broadcast. Floats give float32, and integers must be int32.

#include "backends/library/calls.h"
#include "backends/library/moves.h"

namespace hotops::library {

// A value, or a number that takes the type of the value beside it.
struct Term {
  Term(const Value& value) : value(value) {}
  Term(Scalar number) : number(number) {}
  Term(double number) : number(number) {}
  Term(std::integral auto number) : number(static_cast<double>(number)) {}

  Value value = {};
  Scalar number = {};
};

Value operator+(const Term& a, const Term& b);
Value operator-(const Term& a, const Term& b);
Value operator*(const Term& a, const Term& b);
// Integers are rounded down, and need a >= 0 and b > 0.
Value operator/(const Term& a, const Term& b);
Value operator^(const Term& a, const Term& b);

// These give bool, and false for NaN.
Value operator<(const Term& a, const Term& b);
Value operator<=(const Term& a, const Term& b);
Value equal(const Term& a, const Term& b);
// An absent value is true.
Value operator&(const Value& a, const Value& b);

// Two numbers give int32, and two values of one 16-bit float keep it.
Value select(const Value& condition, const Term& a, const Term& b);
Value minimum(const Term& a, const Term& b);
Value maximum(const Term& a, const Term& b);

// Of floats above 0. A reciprocal stays within 2^-125 to 2^125, so it is neither 0 nor infinite.
Value logarithm(const Value& x);
Value reciprocal(const Value& x);

// Along the last axis, in float32 or int32. `x` holds no NaN, and the axis is kept.
Value row_max(const Value& x);
// Along the last axis, in float32.
Value row_sum(const Value& x);
Value row_cumsum(const Value& x);
Value softmax(const Value& x);

// Of a matrix without NaN, as float32: descending and stable.
struct SortedRows {
  Value values;
  Value order;  // int32
};
SortedRows sort_rows(const Value& x);

// Throws unless int32 can count that many.
void expect_indexable(int64_t count);

}  // namespace hotops::library
