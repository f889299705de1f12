#include "backends/library/arithmetic.h"

#include "backends/library/words.h"

namespace hotops::library {
namespace {

DType common_dtype(const Term& a, const Term& b) {
  return is_float(a.value.dtype) || is_float(b.value.dtype) ? DType::kFloat32 : DType::kInt32;
}

Value value_of(const Term& term, Composer& composer, DType dtype) {
  return term.value ? term.value : composer.constant(dtype, term.number);
}

Value binary(Primitive primitive, const Term& a, const Term& b, double factor = 0,
             DType result = DType::kNone) {
  Composer& composer = *(a.value ? a : b).value.composer;
  const DType dtype = common_dtype(a, b);
  return map(result == DType::kNone ? dtype : result, primitive,
             {value_of(a, composer, dtype), value_of(b, composer, dtype)}, {factor});
}

Value comparison(Primitive primitive, const Term& a, const Term& b) {
  return binary(primitive, a, b, 0, DType::kBool);
}

Value reduce_rows(Primitive primitive, DType dtype, const Value& x) {
  Shape shape = x.shape;
  shape[-1] = 1;
  const Value results = x.composer->temporary(dtype, shape);
  along_rows(results, primitive, x);
  return results;
}

}  // namespace

Value operator+(const Term& a, const Term& b) { return binary(Primitive::kAdd, a, b, 1); }
Value operator-(const Term& a, const Term& b) { return binary(Primitive::kAdd, a, b, -1); }
Value operator*(const Term& a, const Term& b) { return binary(Primitive::kMul, a, b); }
Value operator/(const Term& a, const Term& b) {
  return binary(is_float(common_dtype(a, b)) ? Primitive::kDivide : Primitive::kFloorDivide, a, b);
}
Value operator^(const Term& a, const Term& b) { return binary(Primitive::kXor, a, b); }

Value operator<(const Term& a, const Term& b) { return comparison(Primitive::kLess, a, b); }
Value operator<=(const Term& a, const Term& b) { return comparison(Primitive::kLessEqual, a, b); }
Value equal(const Term& a, const Term& b) { return comparison(Primitive::kEqual, a, b); }

Value operator&(const Value& a, const Value& b) {
  if (!a || !b) return a ? a : b;
  return map(DType::kBool, Primitive::kAnd, {a, b});
}

Value select(const Value& condition, const Term& a, const Term& b) {
  Composer& composer = *condition.composer;
  const DType dtype =
      a.value && a.value.dtype == b.value.dtype ? a.value.dtype : common_dtype(a, b);
  return map(dtype, Primitive::kSelect,
             {condition, value_of(a, composer, dtype), value_of(b, composer, dtype)});
}

Value minimum(const Term& a, const Term& b) { return select(a < b, a, b); }
Value maximum(const Term& a, const Term& b) { return select(a < b, b, a); }

Value logarithm(const Value& x) { return map(DType::kFloat32, Primitive::kLog, {x}); }

Value reciprocal(const Value& x) { return 1 / minimum(maximum(x, 0x1p-125), 0x1p125); }

Value row_max(const Value& x) { return reduce_rows(Primitive::kMax, x.dtype, x); }
Value row_sum(const Value& x) { return reduce_rows(Primitive::kSum, DType::kFloat32, x); }

Value row_cumsum(const Value& x) {
  const Value sums = x.composer->temporary(DType::kFloat32, x.shape);
  along_rows(sums, Primitive::kCumsum, x);
  return sums;
}

Value softmax(const Value& x) {
  const Value chances = x.composer->temporary(DType::kFloat32, x.shape);
  along_rows(chances, Primitive::kSoftmax, x);
  return chances;
}

SortedRows sort_rows(const Value& x) {
  const Value values = x.composer->temporary(DType::kFloat32, x.shape);
  const Value order = x.composer->temporary(DType::kInt64, x.shape);
  call(Primitive::kSort, {values, order}, {widened(x)});
  return {values, low_word(order)};
}

void expect_indexable(int64_t count) {
  if (count <= INT32_MAX) return;
  fail(ErrorKind::kNotImplemented, "it has ", count, " places to index, expected fewer than 2**31 ",
       "on the ", device::vendor().name, " back end");
}

}  // namespace hotops::library
