#include "ops/families.h"

#include "ops/checks.h"

namespace hotops::ops {

void check_member(const FormulaSpec& spec) {
  const Operand& x = spec.x;
  (spec.formula.integers == Integers::kRefused ? expect_float : expect_float_or_integer)(x);
  expect_dtype_of(spec.y, x);
  if (spec.formula.family == Family::kGated) {
    expect_least_rank(x, 1);
    if (x.shape[-1] % 2 != 0) {
      fail(ErrorKind::kValue, x.name, " has shape ", x.shape,
           ", expected a last axis of even length");
    }
  }
}

void check_member_number(const FormulaSpec& spec, const char* name, Number number) {
  if (number.kind != Number::Kind::kInteger && is_integer(spec.x.dtype)) {
    fail(ErrorKind::kValue, ArgumentName{name}, " is the float ", number.real,
         ", expected an integer for ", spec.x.dtype, " tensors");
  }
}

}  // namespace hotops::ops
