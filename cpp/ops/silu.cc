#include "schemas/silu.h"

#include "ops/checks.h"

namespace hotops::ops {

void Silu::check(const Spec& spec) { produce_float_like(spec.out, spec.input); }

}  // namespace hotops::ops
