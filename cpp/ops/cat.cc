#include "schemas/cat.h"

#include "ops/checks.h"

namespace hotops::ops {

void Cat::check(const Spec& spec) {
  const Operand* model = &spec.tensors[0];
  for (const Operand& item : spec.tensors) {
    expect_dtype_of(item, spec.tensors[0]);
    expect_least_rank(item, 1);
    if (model->shape == Shape{0}) model = &item;
  }
  // As in PyTorch, any `dim` will do when every tensor is skipped.
  if (model->shape == Shape{0}) return produce(spec.out, model->dtype, model->shape);
  const int axis = normalize_axis("dim", spec.dim, *model);
  Shape shape = model->shape;
  int64_t length = 0;
  for (const Operand& item : spec.tensors) {
    if (item.shape == Shape{0}) continue;
    expect_rank(item, model->rank());
    shape[axis] = item.shape[axis];
    expect_shape(item, shape);
    if (__builtin_add_overflow(length, item.shape[axis], &length)) {
      fail(ErrorKind::kValue, "'tensors' are too long to address together");
    }
  }
  shape[axis] = length;
  produce(spec.out, model->dtype, shape);
}

}  // namespace hotops::ops
