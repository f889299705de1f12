#include "schemas/argmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void Argmax::check(const Spec& spec) {
  const Operand& input = spec.input;
  const int axis = spec.dim ? normalize_axis("dim", *spec.dim, input) : 0;
  const int64_t candidates = spec.dim && input.rank() > 0 ? input.shape[axis] : input.shape.count();
  if (candidates == 0) {
    fail(ErrorKind::kValue, "'input' has shape ", input.shape, ", expected an element to choose");
  }
  if (candidates - 1 > INT32_MAX) expect_dtype(spec.out, DType::kInt64);
}

}  // namespace hotops::ops
