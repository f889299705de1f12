#pragma once

#include <utility>

#include "backends/cpu/product/plan.h"
#include "ops/product.h"

namespace hotops::cpu::product {

// Fills in the plan's lengths, strides and batch, unless the output is empty, which gives false.
bool describe(ProductPlan& plan, const ops::Product& product);

inline Block whole_matrix(const ProductPlan& plan, const void* a, const void* b, const void* c,
                          void* out, double alpha, double beta) {
  if (plan.is_transposed) std::swap(a, b);
  if (plan.c.dtype == DType::kNone || beta == 0) c = nullptr;
  return {static_cast<const std::byte*>(a),
          static_cast<const std::byte*>(b),
          static_cast<const std::byte*>(c),
          static_cast<std::byte*>(out),
          plan.m,
          plan.n,
          alpha,
          beta};
}

inline void move_along(Block& block, const BatchAxis& axis, int64_t steps) {
  block.a += steps * axis.a_stride;
  block.b += steps * axis.b_stride;
  block.out += steps * axis.out_stride;
  if (block.c != nullptr) block.c += steps * axis.c_stride;
}

// Calls `visit` with the block moved to each matrix of the batch from `first` up to `end`.
template <class Visit>
void for_each_matrix(const ProductPlan& plan, const Block& block, int64_t first, int64_t end,
                     Visit visit) {
  if (plan.batch_rank == 0) return visit(block);
  const BatchAxis& innermost = plan.batch[0];
  while (first < end) {
    Block moved = block;
    int64_t rest = first;
    for (int i = 0; i < plan.batch_rank; ++i) {
      move_along(moved, plan.batch[i], rest % plan.batch[i].length);
      rest /= plan.batch[i].length;
    }
    const int64_t run = lesser(end - first, innermost.length - first % innermost.length);
    for (int64_t i = 0; i < run; ++i) {
      if (i > 0) move_along(moved, innermost, 1);
      visit(moved);
    }
    first += run;
  }
}

}  // namespace hotops::cpu::product
