#include "schemas/quantize.h"

#include "ops/block_checks.h"
#include "ops/checks.h"

namespace hotops::ops {

void Quantize::check(const Spec& spec) { expect_float(spec.input); }

}  // namespace hotops::ops
