#pragma once

#include "ops/checks.h"

namespace hotops::ops {

// Of `softmax` or `log_softmax`.
void check_softmax(const auto& spec) {
  normalize_axis("dim", spec.dim, spec.input);
  if (spec.dtype == DType::kNone) return expect_float(spec.input);
  if (!is_float(spec.dtype))
    fail(ErrorKind::kType, "'dtype' is ", spec.dtype, ", expected a float of 16 to 64 bits");
}

}  // namespace hotops::ops
