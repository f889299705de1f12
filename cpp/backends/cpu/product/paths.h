#pragma once

#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

// Up to this many rows, reading `b` once is most of the work, and packing it would not pay.
constexpr int kFewRows = 8;
// On x86 the paths that stream `b` stay ahead of packing it for longer, most with narrow tiles.
constexpr int kMostDotRows = kIsAvx512 ? 32 : kHasManyRegisters ? kFewRows : 48;
constexpr int kMostSummedRows = kHasManyRegisters && !kIsAvx512 ? kFewRows : 24;

HOTOPS_INLINE int sum_size(const ProductPlan& plan) {
  return plan.out.dtype == DType::kFloat64 ? sizeof(double) : sizeof(float);
}

HOTOPS_INLINE bool multiplies_in_pairs([[maybe_unused]] const ProductPlan& plan) {
#if HOTOPS_HAS_PAIRED
  return plan.out.dtype == DType::kBFloat16 && Paired::is_supported();
#else
  return false;
#endif
}

// Whether the rows of a matrix can be used where they lie, as float32 or float64.
HOTOPS_INLINE bool has_rows_of_sums(const Matrix& matrix) {
  return !is_16_bit_float(matrix.dtype) && has_dense_rows(matrix);
}

HOTOPS_INLINE bool has_only_rows_of_sums(const ProductPlan& plan) {
  return has_rows_of_sums(plan.a) && has_rows_of_sums(plan.b) && has_dense_rows(plan.out) &&
         (plan.c.dtype == DType::kNone || has_rows_of_sums(plan.c));
}

// Each `plan_` function sets the kernel and its tiling.

// All of `b` stays in registers. Returns the entry for one matrix that is too small to share.
bool fits_registers(const ProductPlan& plan);
product::Entry plan_registers(ProductPlan& plan);

// A small `b` of whole panels, and no operand that needs packing. Returns the entry likewise.
bool suits_direct(const ProductPlan& plan);
product::Entry plan_direct(ProductPlan& plan);

// Few rows, and `b` has dense columns: each output is a dot product.
void plan_dots(ProductPlan& plan);

// Few rows, and `b` has dense rows: each output row is a weighted sum of them.
void plan_row_sums(ProductPlan& plan);

// Any product.
bool reads_b_in_place(const ProductPlan& plan);
void plan_tiles(ProductPlan& plan);

}  // namespace hotops::cpu::HOTOPS_ISA
