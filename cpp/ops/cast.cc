#include "schemas/cast.h"

#include "ops/checks.h"

namespace hotops::ops {

void Cast::check(const Spec& spec) { expect_shape(spec.out, spec.input.shape); }

}  // namespace hotops::ops
