#include "schemas/clamp.h"

namespace hotops::ops {

void Clamp::check(const Spec& spec, const Numbers& numbers) {
  if (!numbers.min && !numbers.max) {
    fail(ErrorKind::kValue, "'min' and 'max' are both None, expected at least one number");
  }
  const DType dtype = spec.input.dtype;
  if (is_float(dtype)) return;
  const IntegerRange range(dtype);
  if (numbers.min && IntegerRange::exact(numbers.min) > range.highest) {
    fail(ErrorKind::kValue, "'min' is ", numbers.min.real, ", expected at most the highest ",
         dtype);
  }
  if (numbers.max && IntegerRange::exact(numbers.max) < range.lowest) {
    fail(ErrorKind::kValue, "'max' is ", numbers.max.real, ", expected at least the lowest ",
         dtype);
  }
}

}  // namespace hotops::ops
