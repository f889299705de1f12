#include "schemas/sigmoid.h"

#include "ops/checks.h"

namespace hotops::ops {

void Sigmoid::check(const Spec& spec) { produce_float_like(spec.out, spec.input); }

}  // namespace hotops::ops
