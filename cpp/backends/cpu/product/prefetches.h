#pragma once

#include "backends/cpu/product/pack.h"

namespace hotops::cpu::HOTOPS_ISA {

// Walks over the part of an operand that is read next, so that it arrives while tiles are
// computing.
struct Prefetches {
  uintptr_t run = 0;  // a run is a dense row or column
  int64_t run_bytes = 0, run_stride = 0, runs_left = 0;
  int64_t offset = 0;
  int64_t lines_at_once = 0;

  // `turns` calls of `advance` will cover these rows and columns, which need not exist.
  HOTOPS_INLINE void aim(uintptr_t first, const Matrix& matrix, int64_t rows, int64_t columns,
                         int64_t turns) {
    const bool by_rows = has_dense_rows(matrix);
    const auto skipped = static_cast<int64_t>(first % kCacheLineBytes);
    run = first - skipped;
    run_bytes = (by_rows ? columns : rows) * size_of(matrix.dtype) + skipped;
    run_stride = by_rows ? matrix.row_stride : matrix.column_stride;
    runs_left = by_rows ? rows : has_dense_columns(matrix) ? columns : 0;
    offset = 0;
    lines_at_once = ceil_div(runs_left * ceil_div(run_bytes, kCacheLineBytes), turns);
  }

  // What a block packs of `b` after the stretch of k that ends at `end`. After its last stretch, a
  // thread most likely goes on to the block on the right.
  HOTOPS_INLINE void aim_at_b(const ProductPlan& plan, const Block& block, int64_t end,
                              int64_t turns) {
    const int64_t rest = plan.k - end;
    aim(address_of(block.b) +
            (rest > 0 ? end * plan.b.row_stride : block.columns * plan.b.column_stride),
        plan.b, rest > 0 ? lesser(rest, plan.depth) : plan.depth, block.columns, turns);
    if (rest == 0 && block.columns == plan.n) runs_left = 0;
  }

  // The group of up to `rows` rows of `a` from `row`, in the stretch from `first`. Past the block's
  // last row comes its next stretch, and then most likely the block below.
  HOTOPS_INLINE void aim_at_a(const ProductPlan& plan, const Block& block, int64_t row,
                              int64_t rows, int64_t first, int64_t turns) {
    if (row >= block.rows) {
      const bool is_last = first + plan.depth >= plan.k;
      row = is_last ? block.rows : 0;
      first = is_last ? 0 : first + plan.depth;
    }
    aim(address_of(block.a) + row * plan.a.row_stride + first * plan.a.column_stride, plan.a, rows,
        lesser(plan.depth, plan.k - first), turns);
  }

  HOTOPS_INLINE void advance() {
    if (runs_left == 0) return;
    int64_t next = offset;
    for (int64_t i = 0; i < lines_at_once; ++i) {
      prefetch_to_l2(run + next);
      next += kCacheLineBytes;
      if (next >= run_bytes) {
        next = 0;
        run += run_stride;
        if (--runs_left == 0) break;
      }
    }
    offset = next;
  }
};

}  // namespace hotops::cpu::HOTOPS_ISA
