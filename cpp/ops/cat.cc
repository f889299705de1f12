#include "schemas/cat.h"

#include "ops/checks.h"

namespace hotops::ops {

void Cat::check(const Spec& spec) {
  for (const Operand& item : spec.tensors) {
    expect_dtype_of(item, spec.tensors[0]);
    expect_least_rank(item, 1);
  }
}

}  // namespace hotops::ops
