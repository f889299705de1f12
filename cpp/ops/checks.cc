#include "ops/checks.h"

namespace hotops::ops {
namespace {

template <class... Parts>
[[noreturn]] void refuse_dtype(const Operand& tensor, Parts... expected) {
  fail(ErrorKind::kType, tensor.name, " has dtype ", tensor.dtype, ", expected ", expected...);
}

template <class... Parts>
[[noreturn]] void refuse_shape(const Operand& tensor, Parts... expected) {
  fail(ErrorKind::kValue, tensor.name, " has shape ", tensor.shape, ", expected ", expected...);
}

}  // namespace

void expect_float(const Operand& tensor) {
  if (tensor && !is_float(tensor.dtype)) refuse_dtype(tensor, "a float");
}

void expect_float_or_integer(const Operand& tensor) {
  if (tensor.dtype == DType::kBool) refuse_dtype(tensor, "a float or an integer");
}

void expect_index(const Operand& tensor) {
  if (tensor && tensor.dtype != DType::kInt32 && tensor.dtype != DType::kInt64) {
    refuse_dtype(tensor, "int32 or int64");
  }
}

void expect_dtype(const Operand& tensor, DType dtype) {
  if (tensor && tensor.dtype != dtype) refuse_dtype(tensor, dtype);
}

void expect_dtype_of(const Operand& tensor, const Operand& model) {
  if (tensor && tensor.dtype != model.dtype)
    refuse_dtype(tensor, model.dtype, " like ", model.name);
}

void expect_rank(const Operand& tensor, int rank) {
  if (tensor && tensor.rank() != rank) refuse_shape(tensor, "rank ", rank);
}

void expect_least_rank(const Operand& tensor, int rank) {
  if (tensor && tensor.rank() < rank) refuse_shape(tensor, "rank ", rank, " or more");
}

void expect_shape(const Operand& tensor, const Shape& shape) {
  if (tensor && tensor.shape != shape) refuse_shape(tensor, shape);
}

void expect_length(const Operand& tensor, int axis, int64_t length, const Operand& source) {
  if (!tensor || tensor.shape[axis] == length) return;
  refuse_shape(tensor, "length ", length, " on axis ", axis, " to suit ", source.name, " of shape ",
               source.shape);
}

void expect_broadcasts_to(const Operand& tensor, const Shape& shape) {
  bool fits = tensor.rank() <= shape.rank();
  for (int axis = -1; fits && axis >= -tensor.rank(); --axis) {
    fits = tensor.shape[axis] == 1 || tensor.shape[axis] == shape[axis];
  }
  if (!fits) refuse_shape(tensor, "one that broadcasts to ", shape);
}

void expect_not_negative(const char* name, double value) {
  if (!(value >= 0))
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", value, ", expected at least 0");
}

Shape broadcast(const Operand& a, const Operand& b, int core_rank) {
  const Shape left = a.shape.first(static_cast<int>(greater(a.rank() - core_rank, 0)));
  const Shape right = b.shape.first(static_cast<int>(greater(b.rank() - core_rank, 0)));
  const bool left_is_longer = left.rank() >= right.rank();
  Shape shape = left_is_longer ? left : right;
  const Shape& shorter = left_is_longer ? right : left;
  for (int axis = -1; axis >= -shorter.rank(); --axis) {
    if (shape[axis] == 1) shape[axis] = shorter[axis];
    if (shorter[axis] == 1 || shorter[axis] == shape[axis]) continue;
    refuse_shape(b, core_rank ? "a batch" : "one", " that broadcasts with ", a.name, " of shape ",
                 a.shape);
  }
  return shape;
}

int normalize_axis(const char* name, int64_t axis, const Operand& tensor) {
  const int64_t rank = greater(tensor.rank(), 1);
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", axis, ", expected ", -rank, " to ",
         rank - 1, " for ", tensor.name, " of shape ", tensor.shape);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

void produce(Operand& out, DType dtype, const Shape& shape) {
  if (!out) return out.describe_new(dtype, shape);
  expect_dtype(out, dtype);
  expect_shape(out, shape);
}

void produce_indices(Operand& out, DType default_dtype, const Shape& shape, int64_t limit) {
  expect_index(out);
  const bool needs_64_bits = limit - 1 > INT32_MAX;
  produce(out, needs_64_bits ? DType::kInt64 : out ? out.dtype : default_dtype, shape);
}

void produce_float_like(Operand& out, const Operand& input) {
  expect_float(input);
  produce(out, input.dtype, input.shape);
}

}  // namespace hotops::ops
