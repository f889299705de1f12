#include "schemas/copy.h"

#include "ops/checks.h"

namespace hotops::ops {

void Copy::check(const Spec& spec) { expect_broadcasts_to(spec.src, shape_of_out(spec)); }

}  // namespace hotops::ops
