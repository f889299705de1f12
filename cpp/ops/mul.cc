#include "schemas/mul.h"

#include "ops/checks.h"

namespace hotops::ops {

void Mul::check(const Spec& spec) { produce_arithmetic(spec.out, spec.input, spec.other); }

}  // namespace hotops::ops
