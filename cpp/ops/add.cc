#include "schemas/add.h"

#include "ops/checks.h"

namespace hotops::ops {

void Add::check(const Spec& spec) { produce_arithmetic(spec.out, spec.input, spec.other); }

void Add::check(const Spec& spec, const Numbers& numbers) {
  if (numbers.alpha.kind != Number::Kind::kInteger && is_integer(spec.input.dtype)) {
    fail(ErrorKind::kValue, "'alpha' is the float ", numbers.alpha.real,
         ", expected an integer for ", spec.input.dtype, " tensors");
  }
}

}  // namespace hotops::ops
