#include "ops/checks.h"

namespace hotops::ops {

void expect_float(const Operand& tensor) {
  if (tensor && !is_float(tensor.dtype)) {
    refuse_dtype(tensor, is_float8(tensor.dtype) ? "a wider float" : "a float");
  }
}

void expect_float_or_integer(const Operand& tensor) {
  if (tensor && !is_float(tensor.dtype) && !is_integer(tensor.dtype)) {
    refuse_dtype(tensor, is_float8(tensor.dtype) ? "a wider float" : "a float", " or an integer");
  }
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

void expect_dtype_or_wider(const Operand& tensor, const Operand& model) {
  if (!is_16_bit_float(model.dtype)) return expect_dtype_of(tensor, model);
  if (!tensor || tensor.dtype == model.dtype || tensor.dtype == DType::kFloat32) return;
  refuse_dtype(tensor, model.dtype, " like ", model.name, ", or float32");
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

void expect_number_for(const char* name, Number number, const Operand& tensor) {
  if (number.kind != Number::Kind::kReal || !is_integer(tensor.dtype)) return;
  fail(ErrorKind::kValue, ArgumentName{name}, " is the float ", number.real,
       ", expected an integer for ", tensor.dtype, " tensors");
}

int normalize_axis(const char* name, int64_t axis, const Operand& tensor) {
  const int64_t rank = greater(tensor.rank(), 1);
  if (axis < -rank || axis >= rank) {
    fail(ErrorKind::kValue, ArgumentName{name}, " is ", axis, ", expected ", -rank, " to ",
         rank - 1, " for ", tensor.name, " of shape ", tensor.shape);
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

uint32_t named_axes(const Shape& dim, const Operand& tensor) {
  uint32_t axes = 0;
  for (const int64_t axis : dim) axes |= 1u << normalize_axis("dim", axis, tensor);
  if (std::popcount(axes) == dim.rank()) return axes != 0 ? axes : ~0u;
  fail(ErrorKind::kValue, "'dim' is ", dim, ", expected each axis at most once");
}

}  // namespace hotops::ops
