#include "schemas/gelu.h"

#include "ops/checks.h"

namespace hotops::ops {

void Gelu::check(const Spec& spec) { produce_float_like(spec.out, spec.input); }

}  // namespace hotops::ops
