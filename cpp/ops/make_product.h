#pragma once

#include "ops/product.h"
#include "ops/views.h"

namespace hotops::ops {

// From checked operands. `a`, `b` and `out` end in two matrix axes, and `c` broadcasts to `out`.
inline Product make_product(const Operand& a, const Operand& b, const Operand& c,
                            const Operand& out) {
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
  return product;
}

}  // namespace hotops::ops
