#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr float kOneBlockNanoseconds = 4'000;

float estimate_nanoseconds(const ProductPlan& plan) {
  constexpr float kVectorsPerNanosecond = 6, kBytesPerNanosecond = 64, kPerMatrix = 10;
  const auto m = static_cast<float>(plan.m), n = static_cast<float>(plan.n),
             k = static_cast<float>(plan.k);
  const float vectors = m * n * k * (sum_size(plan) * (1.0f / kVectorBytes));
  const float bytes = (m * k + m * n) * size_of(plan.a.dtype) + k * n * size_of(plan.b.dtype);
  const float per_matrix =
      kPerMatrix + vectors * (1 / kVectorsPerNanosecond) + bytes * (1 / kBytesPerNanosecond);
  return per_matrix * static_cast<float>(plan.batch_size);
}

// A dot product ends by adding up its lanes, which takes a long enough k to repay.
bool suits_dots(int64_t rows, int64_t k, bool is_dense_along_k) {
  const int64_t least_k = kIsAvx512 && rows > kFewRows ? 24 * rows : lesser(16 * rows, 320);
  return rows <= kMostDotRows && is_dense_along_k && k >= least_k;
}

bool suits_row_sums(int64_t rows, int64_t columns, bool has_dense_rows) {
  return rows <= kMostSummedRows && has_dense_rows && columns >= kVectorBytes;
}

bool is_better_transposed(const ProductPlan& plan) {
  if (plan.n < plan.m && plan.n <= kFewRows &&
      (suits_dots(plan.n, plan.k, has_dense_rows(plan.a)) ||
       suits_row_sums(plan.n, plan.m, has_dense_columns(plan.a)))) {
    return true;
  }
  return plan.m > kFewRows && has_dense_columns(plan.out) && !has_dense_rows(plan.out);
}

}  // namespace

void choose_product_path(ProductPlan& plan) {
  plan.nanoseconds = estimate_nanoseconds(plan);
  if (plan.k == 0) {
    plan.entry = product::run_without_product;
    return;
  }
  product::Entry one_block = product::run_as_one_block;
  if (fits_registers(plan)) {
    one_block = plan_registers(plan);
  } else if (suits_direct(plan)) {
    one_block = plan_direct(plan);
  } else {
    if (is_better_transposed(plan)) product::transpose(plan);
    if (suits_dots(plan.m, plan.k, has_dense_columns(plan.b))) {
      plan_dots(plan);
    } else if (suits_row_sums(plan.m, plan.n, has_dense_rows(plan.b)) && !reads_b_in_place(plan)) {
      plan_row_sums(plan);
    } else {
      plan_tiles(plan);
    }
  }
  const bool is_one_block = plan.batch_rank == 0 && plan.nanoseconds < kOneBlockNanoseconds &&
                            plan.m <= plan.most_rows && plan.n <= plan.most_columns &&
                            plan.scratch_bytes <= product::kStackScratchBytes;
  plan.entry = is_one_block ? one_block : product::run_in_blocks;
}

}  // namespace hotops::cpu::HOTOPS_ISA
