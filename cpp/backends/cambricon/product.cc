// cnnlBatchMatMulEx is known to take two forms: dense matrices, with flags that transpose them and
// batches of 1 that broadcast; or no flags, and the strides of matrices with a leading dimension.

#include <algorithm>

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

// With row-major strides on the axes of length 1.
Tensor transposed(Tensor matrices) {
  std::swap(matrices.shape[1], matrices.shape[2]);
  std::swap(matrices.strides[1], matrices.strides[2]);
  const Shape dense = row_major_strides(matrices.shape);
  for (int axis = 0; axis < 3; ++axis) {
    if (matrices.shape[axis] == 1) matrices.strides[axis] = dense[axis];
  }
  return matrices;
}

bool has_dense_rows(const Tensor& matrices) {
  return matrices.strides[2] == 1 && matrices.strides[1] >= matrices.shape[2];
}

bool has_dense_columns(const Tensor& matrices) {
  return matrices.strides[1] == 1 && matrices.strides[2] >= matrices.shape[1];
}

bool is_flagged_form(const Call& call) {
  const auto is_dense = [](const Tensor& x) { return x.is_dense() || transposed(x).is_dense(); };
  return call.tensors[0].is_dense() && is_dense(call.tensors[1]) && is_dense(call.tensors[2]);
}

struct Product {
  explicit Product(const Call& call) : out(call.tensors[0]), a(input(call, 1)), b(input(call, 2)) {
    const bool is_flagged = is_flagged_form(call);
    set(CNNL_MATMUL_USE_STRIDE, !is_flagged);
    set(CNNL_MATMUL_DESC_TRANSA, is_flagged && !call.tensors[1].is_dense());
    set(CNNL_MATMUL_DESC_TRANSB, is_flagged && !call.tensors[2].is_dense());
    set(CNNL_MATMUL_USE_BETA, call.primitive == library::Primitive::kMatmulAdd);
    set(CNNL_MATMUL_DESC_COMPUTE_TYPE, CNNL_DTYPE_FLOAT);
    set(CNNL_MATMUL_ALLOW_TF32, false);

    const HOTOPS_CNNL_OWNED(MatMulHeuristicResult) owned;
    cnnlMatMulHeuristicResult_t best = owned;
    int count = 1;  // some releases leave it as it is
    check(cnnlGetBatchMatMulExAlgoHeuristic(handle(), how, a, b, out, nullptr, 1, &best, &count));
    if (count < 1) raise(CNNL_STATUS_NOT_SUPPORTED, "find an algorithm for a product");
    check(cnnlGetBatchMatMulExHeuristicResult(best, algorithm, &bytes));
  }

  static Tensor input(const Call& call, int which) {
    Tensor x = call.tensors[which];
    if (is_flagged_form(call)) return x.is_dense() ? x : transposed(x);
    if (const int64_t batch = call.tensors[0].shape[0]; x.shape[0] != batch) {
      x.shape[0] = batch;
      x.strides[0] = 0;
    }
    return x;
  }

  void set(cnnlMatMulDescAttribute_t attribute, int32_t value) {
    set_attribute(cnnlSetMatMulDescAttr, how, attribute, value);
  }

  Descriptor out, a, b;
  HOTOPS_CNNL_OWNED(MatMulDescriptor) how;
  HOTOPS_CNNL_OWNED(MatMulAlgo) algorithm;
  size_t bytes = 0;
};

}  // namespace

bool takes_product(const Call& call) {
  const Tensor& out = call.tensors[0];
  if (out.dtype != DType::kFloat32 && !is_16_bit_float(out.dtype)) return false;
  if (!std::ranges::all_of(call.tensors, [&](const Tensor& x) { return x.dtype == out.dtype; })) {
    return false;
  }
  if (is_flagged_form(call)) return true;
  // Its strides are known only as 32-bit integers.
  return has_dense_rows(out) && std::ranges::all_of(call.tensors, [](const Tensor& x) {
           return (has_dense_rows(x) || has_dense_columns(x)) &&
                  std::ranges::max(x.strides) <= INT32_MAX;
         });
}

StepPointer plan_product(const Call& call) {
  Product product(call);
  const size_t bytes = product.bytes;
  const bool adds = call.primitive == library::Primitive::kMatmulAdd;
  return step("multiply matrices", bytes, [adds, x = std::move(product)](const Run& run) {
    const auto alpha = static_cast<float>(adds ? run.numbers[0] : 1);
    const auto beta = static_cast<float>(adds ? run.numbers[1] : 0);
    return cnnlBatchMatMulEx(run.handle, x.how, x.algorithm, &alpha, x.a, run.data[1], x.b,
                             run.data[2], &beta, x.out, run.data[0], run.scratch, x.bytes);
  });
}

}  // namespace hotops::cambricon
