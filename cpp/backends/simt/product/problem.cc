#include "backends/simt/product/problem.h"

#include <algorithm>
#include <numeric>

namespace hotops::simt::product {
namespace {

// Makes one axis of the two, if every tensor steps through them evenly.
bool absorb(Axis& inner, const Axis& outer) {
  if (inner.length == 1) {
    inner = outer;
    return true;
  }
  for (Tensor tensor : kTensors) {
    if (outer.strides[tensor] != inner.strides[tensor] * inner.length) return false;
  }
  inner.length *= outer.length;
  return true;
}

}  // namespace

Problem::Problem(const ops::Product& product, const PerTensor<const Operand*>& operands)
    : device(operands[kOut]->device) {
  const ops::MatrixStack &a = product.a, &b = product.b, &c = product.c, &out = product.out;
  m = {product.m, {a.row_stride, 0, c.row_stride, out.row_stride}};
  n = {product.n, {0, b.column_stride, c.column_stride, out.column_stride}};
  k = {product.k, {a.column_stride, b.row_stride, 0, 0}};
  dtypes = {a.dtype, b.dtype, c.dtype, out.dtype};
  for (Tensor tensor : kTensors) {
    const bool has_memory = has(tensor) && !operands[tensor]->empty();
    alignments[tensor] = has_memory ? 1 << operands[tensor]->alignment : kWidestAlignment;
  }

  for (int index = product.batch_rank - 1; index >= 0; --index) {
    const Axis axis{product.batch_shape[index],
                    {a.batch_strides[index], b.batch_strides[index], c.batch_strides[index],
                     out.batch_strides[index]}};
    if (axis.length == 1) continue;
    // Matrices that share a factor are one larger matrix, which reads that factor once.
    if (axis.strides[kB] == 0 && absorb(m, axis)) continue;
    if (axis.strides[kA] == 0 && absorb(n, axis)) continue;
    if (batch.empty() || !absorb(batch.back(), axis)) batch.push_back(axis);
  }
  std::ranges::stable_sort(batch, {}, &Axis::length);
}

void Problem::weaken_alignments(const Axis& axis, int64_t step) {
  for (Tensor tensor : kTensors) {
    const int64_t bytes = axis.strides[tensor] * step * size_of(dtypes[tensor]);
    alignments[tensor] = static_cast<int>(std::gcd(bytes, alignments[tensor]));
  }
}

}  // namespace hotops::simt::product
