#include "schemas/relu.h"

#include "ops/checks.h"

namespace hotops::ops {

void Relu::check(const Spec& spec) { produce_float_like(spec.out, spec.input); }

}  // namespace hotops::ops
