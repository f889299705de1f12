#pragma once

#include "core/schema.h"

namespace hotops::ops {

template <class... Parts>
[[noreturn]] void refuse_dtype(const Operand& tensor, Parts... expected) {
  fail(ErrorKind::kType, tensor.name, " has dtype ", tensor.dtype, ", expected ", expected...);
}

template <class... Parts>
[[noreturn]] void refuse_shape(const Operand& tensor, Parts... expected) {
  fail(ErrorKind::kValue, tensor.name, " has shape ", tensor.shape, ", expected ", expected...);
}

// Each `expect_` function throws an error that names the argument, and passes an absent tensor.

void expect_float(const Operand& tensor);
void expect_float_or_integer(const Operand& tensor);
void expect_index(const Operand& tensor);
void expect_dtype(const Operand& tensor, DType dtype);
void expect_dtype_of(const Operand& tensor, const Operand& model);
// Or float32, if `model` is a 16-bit float.
void expect_dtype_or_wider(const Operand& tensor, const Operand& model);

void expect_rank(const Operand& tensor, int rank);
void expect_least_rank(const Operand& tensor, int rank);
void expect_shape(const Operand& tensor, const Shape& shape);
void expect_length(const Operand& tensor, int axis, int64_t length, const Operand& source);
void expect_broadcasts_to(const Operand& tensor, const Shape& shape);

void expect_not_negative(const char* name, double value);
void expect_number_for(const char* name, Number number, const Operand& tensor);

// Counts from the front. A 0-d tensor has the axes 0 and -1, as in PyTorch.
int normalize_axis(const char* name, int64_t axis, const Operand& tensor);
// A bit for each axis in `dim`, or for all if it is empty.
uint32_t named_axes(const Shape& dim, const Operand& tensor);

}  // namespace hotops::ops
