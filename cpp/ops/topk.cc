#include "schemas/topk.h"

#include "ops/checks.h"

namespace hotops::ops {

void Topk::check(const Spec& spec) {
  const Operand& input = spec.input;
  const int axis = normalize_axis("dim", spec.dim, input);
  const bool has_axis = input.rank() > 0;
  const int64_t least = has_axis ? 0 : 1, length = has_axis ? input.shape[axis] : 1;
  if (spec.k < least || spec.k > length) {
    fail(ErrorKind::kValue, "'k' is ", spec.k, ", expected ", least, " to ", length, " for axis ",
         spec.dim, " of 'input' of shape ", input.shape);
  }
  if (length - 1 > INT32_MAX) expect_dtype(spec.indices, DType::kInt64);
}

}  // namespace hotops::ops
