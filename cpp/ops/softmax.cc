#include "schemas/softmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void Softmax::check(const Spec& spec) {
  normalize_axis("dim", spec.dim, spec.input);
  if (spec.dtype == DType::kNone) return produce_float_like(spec.out, spec.input);
  if (!is_float(spec.dtype))
    fail(ErrorKind::kType, "'dtype' is ", spec.dtype, ", expected a float");
  produce(spec.out, spec.dtype, spec.input.shape);
}

}  // namespace hotops::ops
