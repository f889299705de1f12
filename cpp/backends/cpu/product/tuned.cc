#include <utility>

#include "backends/cpu/product/batch.h"
#include "backends/cpu/product/product.h"

namespace hotops::cpu {
namespace {

using product::BatchAxis;
using product::Matrix;
using product::ProductPlan;

Matrix in_bytes(const ops::MatrixStack& stack, int64_t rows, int64_t columns) {
  const int64_t size = size_of(stack.dtype);
  return {rows == 1 ? size : stack.row_stride * size,
          columns == 1 ? size : stack.column_stride * size, stack.dtype};
}

// Matrices that share `b` and whose rows follow on from each other are one taller matrix.
bool fold_into_rows(ProductPlan& plan, const BatchAxis& axis) {
  if (axis.b_stride != 0) return false;
  if (plan.m == 1) {
    plan.a.row_stride = axis.a_stride;
    plan.c.row_stride = axis.c_stride;
    plan.out.row_stride = axis.out_stride;
  } else if (axis.a_stride != plan.m * plan.a.row_stride ||
             axis.c_stride != plan.m * plan.c.row_stride ||
             axis.out_stride != plan.m * plan.out.row_stride) {
    return false;
  }
  plan.m *= axis.length;
  return true;
}

void take_batch(ProductPlan& plan, const ops::Product& given) {
  plan.batch_rank = 0;
  plan.batch_size = 1;
  for (int i = given.batch_rank - 1; i >= 0; --i) {
    if (given.batch_shape[i] == 1) continue;
    const auto stride = [i](const ops::MatrixStack& stack) {
      return stack.batch_strides[i] * size_of(stack.dtype);
    };
    const BatchAxis axis{given.batch_shape[i], stride(given.a), stride(given.b), stride(given.c),
                         stride(given.out)};
    if (fold_into_rows(plan, axis)) continue;
    plan.batch[plan.batch_rank++] = axis;
    plan.batch_size *= axis.length;
  }
}

bool has_no_output(const ops::Product& given) {
  bool is_empty = given.m == 0 || given.n == 0;
  for (int i = 0; i < given.batch_rank; ++i) is_empty |= given.batch_shape[i] == 0;
  return is_empty;
}

void do_nothing(const ProductPlan&, const void*, const void*, const void*, void*, double, double) {}

}  // namespace

void product::transpose(ProductPlan& plan) {
  plan.is_transposed = !plan.is_transposed;
  std::swap(plan.m, plan.n);
  std::swap(plan.a, plan.b);
  for (Matrix* matrix : {&plan.a, &plan.b, &plan.c, &plan.out}) {
    std::swap(matrix->row_stride, matrix->column_stride);
  }
  for (int i = 0; i < plan.batch_rank; ++i) {
    std::swap(plan.batch[i].a_stride, plan.batch[i].b_stride);
  }
}

bool product::describe(ProductPlan& plan, const ops::Product& given) {
  if (has_no_output(given)) return false;
  plan.m = given.m;
  plan.n = given.n;
  plan.k = given.k;
  plan.a = in_bytes(given.a, given.m, given.k);
  plan.b = in_bytes(given.b, given.k, given.n);
  plan.c = in_bytes(given.c, given.m, given.n);
  plan.out = in_bytes(given.out, given.m, given.n);
  plan.is_transposed = false;
  plan.descriptor = nullptr;
  plan.scratch_bytes = 0;
  take_batch(plan, given);
  return true;
}

TunedProduct::TunedProduct(const ops::Product& given) {
  if (product::describe(plan_, given)) {
    HOTOPS_FOR_ACTIVE_ISA(choose_product_kernel)(plan_);
  } else {
    plan_ = {};
    plan_.entry = do_nothing;
  }
}

}  // namespace hotops::cpu
