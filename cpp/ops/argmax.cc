#include "schemas/argmax.h"

#include "ops/checks.h"

namespace hotops::ops {

void Argmax::check(const Spec& spec) {
  const Operand& input = spec.input;
  expect_float_or_integer(input);
  const int only_axis = spec.dim ? normalize_axis("dim", *spec.dim, input) : -1;
  Shape shape, reduced;
  for (int axis = 0; axis < input.rank(); ++axis) {
    const bool is_reduced = !spec.dim || axis == only_axis;
    if (is_reduced) reduced.push_back(input.shape[axis]);
    if (!is_reduced || spec.keepdim) shape.push_back(is_reduced ? 1 : input.shape[axis]);
  }
  if (reduced.count() == 0) {
    fail(ErrorKind::kValue, "'input' has shape ", input.shape, ", expected an element to choose");
  }
  produce_indices(spec.out, DType::kInt64, shape, reduced.count());
}

}  // namespace hotops::ops
