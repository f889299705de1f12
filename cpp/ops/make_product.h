#pragma once

#include "ops/checks.h"
#include "ops/epilogue.h"
#include "ops/views.h"

namespace hotops::ops {

// From checked operands. `a`, `b` and `out` end in two matrix axes, and the rest broadcast.
inline Product make_product(const Operand& a, const Operand& b, const Operand& c,
                            const Operand& out, const Operand& residual = kAbsent) {
  Product product;
  product.m = out.shape[-2];
  product.n = out.shape[-1];
  product.k = a.shape[-1];
  product.batch_rank = out.rank() - 2;
  for (int axis = 0; axis < product.batch_rank; ++axis) product.batch_shape[axis] = out.shape[axis];
  const auto describe = [&](MatrixStack& stack, const Operand& tensor) {
    stack.dtype = tensor.dtype;
    stack.row_stride = stride_from_end(tensor, -2);
    stack.column_stride = stride_from_end(tensor, -1);
    for (int axis = 0; axis < product.batch_rank; ++axis) {
      stack.batch_strides[axis] = stride_from_end(tensor, axis - out.rank());
    }
  };
  describe(product.a, a);
  describe(product.b, b);
  describe(product.c, c);
  describe(product.out, out);
  if (residual) describe(product.residual, residual);
  return product;
}

// `input @ weight.T + bias`, for an input of any rank.
inline Product make_linear_product(const Operand& input, const Operand& weight, const Operand& bias,
                                   const Operand& out, const Operand& residual = kAbsent) {
  const Operand b = with_last_two_swapped(weight);
  if (input.rank() > 1) return make_product(input, b, bias, out, residual);
  return make_product(unsqueezed(input, 0), b, bias, unsqueezed(out, 0), residual);
}

inline Product make_linear_product(const Operand& input, const Operand& weight, const Operand& bias,
                                   const Epilogue& epilogue) {
  Product product = make_linear_product(input, weight, bias, epilogue.out, *epilogue.residual);
  product.gate = epilogue.gate;
  return product;
}

// A bias is added before the activation, so it has a column for each row of the weight.
inline void expect_bias_for(const Operand& bias, const Operand& input, const Operand& weight) {
  Shape shape = input.shape;
  shape[-1] = weight.shape[0];
  expect_broadcasts_to(bias, shape);
}

// A weight has the dtype of the input, or is a 16-bit float beside float32.
inline void expect_weight_for(const Operand& weight, const Operand& input) {
  if (input.dtype != DType::kFloat32 || !is_16_bit_float(weight.dtype)) {
    expect_dtype_of(weight, input);
  }
}

}  // namespace hotops::ops
