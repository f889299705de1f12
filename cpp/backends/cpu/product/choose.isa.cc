#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// A plan takes the first that the machine can run and that suits it. The last suits any.
constexpr const KernelDescriptor* kKernels[] = {
    &kRegisters,   // all of `b` stays in registers
    &kDirect,      // tiles with nothing to set up
    &kAmxStandIn,  // only where it was asked for
    &kAmx,         // the matrix unit
#if HOTOPS_HAS_PAIRED
    &kDotsInPairs,  // two bfloat16 products in each lane
#endif
    &kDots,     // each output is a dot product
    &kRowSums,  // each row of the output is a weighted sum of the rows of `b`
#if HOTOPS_HAS_PAIRED
    &kTilesInPairs,
#endif
    &kTilesInPlace,  // `b` is read where it lies
    &kTiles,
};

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

// Whether tiles should read a weight where it lies, and pack the rows.
bool is_better_streamed(const ProductPlan& plan) {
  if (!has_dense_columns(plan.b) || has_dense_rows(plan.b) || plan.n / 8 < plan.m) return false;
  if (suits_amx(plan) && has_features(kAmx.features)) return plan.m <= kMostAmxStreamedColumns;
  if (plan.m > kMostStreamedColumns || plan.k < 256) return false;
  // Dot products load twice as much for a wide weight, and lose to tiles with little padding.
  const int64_t padded = round_up(plan.m, kLanes<float>);
  return plan.m > kMostDotRows || (!is_16_bit_float(plan.b.dtype) && padded >= 2 * kLanes<float> &&
                                   plan.m > kFewRows && 7 * padded <= 8 * plan.m);
}

bool is_better_transposed(const ProductPlan& plan) {
  if (plan.n < plan.m && plan.n <= kFewRows &&
      (suits_dots(plan.n, plan.k, has_dense_rows(plan.a)) ||
       suits_row_sums(plan.n, plan.m, has_dense_columns(plan.a)))) {
    return true;
  }
  return plan.m > kFewRows &&
         (is_better_streamed(plan) || (has_dense_columns(plan.out) && !has_dense_rows(plan.out)));
}

const KernelDescriptor* find_kernel(const ProductPlan& plan, bool packs) {
  for (const KernelDescriptor* kernel : kKernels) {
    if ((kernel->packing != Packing::kNone) == packs && kernel->suits(plan) &&
        has_features(kernel->features))
      return kernel;
  }
  return nullptr;
}

}  // namespace

void choose_product_kernel(ProductPlan& plan) {
  plan.nanoseconds = estimate_nanoseconds(plan);
  if (plan.k == 0) {
    plan.entry = product::run_without_product;
    return;
  }
  // Only kernels that pack can compute the transposed product.
  plan.descriptor = find_kernel(plan, false);
  if (plan.descriptor == nullptr) {
    if (is_better_transposed(plan)) product::transpose(plan);
    plan.descriptor = find_kernel(plan, true);
  }
  plan.entry = product::run_as_one_block;
  plan.most_rows = plan.m;
  plan.most_columns = plan.n;
  plan.depth = plan.k;
  plan.column_grain = plan.least_shared_columns = plan.descriptor->tile.columns;
  plan.descriptor->prepare(plan);
  const bool is_one_block = plan.batch_rank == 0 && plan.nanoseconds < kOneBlockNanoseconds &&
                            plan.m <= plan.most_rows && plan.n <= plan.most_columns &&
                            plan.scratch_bytes <= product::kStackScratchBytes;
  if (!is_one_block) plan.entry = product::run_in_blocks;
}

}  // namespace hotops::cpu::HOTOPS_ISA
