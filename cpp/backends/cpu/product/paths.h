#pragma once

#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

using product::KernelDescriptor;
using product::Packing;

constexpr int kTileRows = 6;
// Up to this many rows, reading `b` once is most of the work, and packing it would not pay.
constexpr int kFewRows = 8;
// On x86 the paths that stream `b` stay ahead of packing it for longer, most with narrow tiles.
constexpr int kMostDotRows = kIsAvx512 ? 32 : kHasManyRegisters ? kFewRows : 48;
constexpr int kMostSummedRows = kHasManyRegisters && !kIsAvx512 ? kFewRows : 24;
// Up to this many, it is cheaper to pack the rows than the weight, so tiles take the transposed
// product, whose columns they are.
constexpr int kMostStreamedColumns = 64;
constexpr int kMostAmxStreamedColumns = 128;

inline bool multiplies_bfloat16(const ProductPlan& plan) {
  return plan.a.dtype == DType::kBFloat16 && plan.b.dtype == DType::kBFloat16;
}

HOTOPS_INLINE int sum_size(const ProductPlan& plan) {
  return plan.out.dtype == DType::kFloat64 ? sizeof(double) : sizeof(float);
}

// Whether the rows of a matrix can be used where they lie, as float32 or float64.
HOTOPS_INLINE bool has_rows_of_sums(const Matrix& matrix) {
  return !is_16_bit_float(matrix.dtype) && has_dense_rows(matrix);
}

HOTOPS_INLINE bool has_only_rows_of_sums(const ProductPlan& plan) {
  return has_rows_of_sums(plan.a) && has_rows_of_sums(plan.b) && has_dense_rows(plan.out) &&
         (plan.c.dtype == DType::kNone || has_rows_of_sums(plan.c));
}

// A dot product ends by adding up its lanes, which takes a long enough k to repay.
HOTOPS_INLINE bool suits_dots(int64_t rows, int64_t k, bool is_dense_along_k) {
  const int64_t least_k = kIsAvx512 && rows > kFewRows ? 24 * rows : lesser(16 * rows, 320);
  return rows <= kMostDotRows && is_dense_along_k && k >= least_k;
}

HOTOPS_INLINE bool suits_row_sums(int64_t rows, int64_t columns, bool has_dense_rows) {
  return rows <= kMostSummedRows && has_dense_rows && columns >= kVectorBytes;
}

// Whether `b` is small enough for tiles to read it where it lies.
bool reads_b_in_place(const ProductPlan& plan);

// It holds for a product if it does for the transposed one.
bool suits_amx(const ProductPlan& plan);

// Each is defined in the file of its name.
extern const KernelDescriptor kRegisters, kDirect, kAmxStandIn, kAmx, kDotsInPairs, kDots, kRowSums,
    kTilesInPairs, kTilesInPlace, kTiles;

}  // namespace hotops::cpu::HOTOPS_ISA
