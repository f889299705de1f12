#include "schemas/copy.h"

#include "ops/checks.h"

namespace hotops::ops {

void Copy::check(const Spec& spec) {
  if (!spec.out) spec.out.describe_new(spec.src.dtype, spec.src.shape);
  expect_broadcasts_to(spec.src, spec.out.shape);
}

}  // namespace hotops::ops
