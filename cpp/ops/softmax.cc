#include "schemas/softmax.h"

#include "ops/softmax_checks.h"

namespace hotops::ops {

void Softmax::check(const Spec& spec) { check_softmax(spec); }

}  // namespace hotops::ops
