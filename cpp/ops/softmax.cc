#include "schemas/softmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void Softmax::check(const Spec& spec) {
  normalize_axis("dim", spec.dim, spec.input);
  if (spec.dtype == DType::kNone) return expect_float(spec.input);
  if (!is_float(spec.dtype))
    fail(ErrorKind::kType, "'dtype' is ", spec.dtype, ", expected a float");
}

}  // namespace hotops::ops
