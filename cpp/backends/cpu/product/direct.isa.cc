// Small products whose operands are all used where they lie: tiles with nothing to set up.

#include "backends/cpu/product/paths.h"
#include "backends/cpu/product/tile.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kMostBBytes = 24 << 10;
constexpr int kUnrolledSteps = kHasManyRegisters ? 4 : 8;
// Products this small are fastest in tiles that leave a few registers spare.
constexpr int kRowsAtOnce = kHasManyRegisters ? kTileRows : 4;

// Where a row of tiles starts in each operand.
struct Rows {
  const std::byte* a;
  const std::byte* b;
  const std::byte* c;
  std::byte* out;
};

template <class W, int kRows>
HOTOPS_INLINE void multiply_rows(const ProductPlan& plan, const Rows& rows, int64_t columns,
                                 W alpha, W beta) {
  int64_t offset = 0;
  do {
    TileSums<Fused<W>, kRows, kTileVectors> running(rows.a, plan.a.row_stride, rows.b + offset,
                                                    plan.b.row_stride);
    running.template add_until<kUnrolledSteps>(rows.a + (plan.k & -kUnrolledSteps) * sizeof(W));
    if (plan.k % kUnrolledSteps != 0) [[unlikely]] {
      running.template add_until<1>(rows.a + plan.k * sizeof(W));
    }
    const auto for_each_sum = [&](auto visit) __attribute__((always_inline)) {
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        HOTOPS_UNROLL
        for (int i = 0; i < kTileVectors; ++i)
          visit(running.sums[row][i], row, offset + i * kVectorBytes);
      }
    };
    if (alpha != 1) [[unlikely]] {
      for_each_sum([&](Vec<W>& sum, int, int64_t) { sum *= alpha; });
    }
    if (rows.c != nullptr) [[unlikely]] {
      for_each_sum([&](Vec<W>& sum, int row, int64_t at) {
        sum = Fused<W>::add_product(splat(beta), load(as<W>(rows.c + row * plan.c.row_stride + at)),
                                    sum);
      });
    }
    std::byte* out = rows.out + offset;
    const int64_t out_stride = plan.out.row_stride;
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      if (row > 0) out += out_stride;
      HOTOPS_UNROLL
      for (int i = 0; i < kTileVectors; ++i)
        store(as<W>(out) + i * kLanes<W>, running.sums[row][i]);
    }
    offset += kPanelBytes;
  } while (offset < columns * int64_t{sizeof(W)});
}

template <class W, int kRows>
HOTOPS_INLINE void multiply(const ProductPlan& plan, Rows rows, int64_t count, int64_t columns,
                            W alpha, W beta) {
  while (count >= kRows) {
    multiply_rows<W, kRows>(plan, rows, columns, alpha, beta);
    count -= kRows;
    if (count == 0) return;
    rows.a += kRows * plan.a.row_stride;
    rows.out += kRows * plan.out.row_stride;
    if (rows.c != nullptr) rows.c += kRows * plan.c.row_stride;
  }
  if constexpr (kRows > 1) multiply<W, kRows - 1>(plan, rows, count, columns, alpha, beta);
}

template <class W>
void multiply_whole(const ProductPlan& plan, const void* a, const void* b, const void* c, void* out,
                    double alpha, double beta) {
  if (plan.c.dtype == DType::kNone || beta == 0) c = nullptr;
  multiply<W, kRowsAtOnce>(plan,
                           {static_cast<const std::byte*>(a), static_cast<const std::byte*>(b),
                            static_cast<const std::byte*>(c), static_cast<std::byte*>(out)},
                           plan.m, plan.n, alpha, beta);
}

template <class W>
void multiply_block(const ProductPlan& plan, const Block& block, std::byte*) {
  multiply<W, kRowsAtOnce>(plan, {block.a, block.b, block.c, block.out}, block.rows, block.columns,
                           block.alpha, block.beta);
}

bool suits(const ProductPlan& plan) {
  const int64_t row_bytes = plan.n * sum_size(plan);
  return row_bytes % kPanelBytes == 0 && has_only_rows_of_sums(plan) && reads_b_in_place(plan) &&
         plan.k * row_bytes <= kMostBBytes;
}

void prepare(ProductPlan& plan) {
  const bool is_double = plan.out.dtype == DType::kFloat64;
  plan.kernel = is_double ? multiply_block<double> : multiply_block<float>;
  plan.entry = is_double ? multiply_whole<double> : multiply_whole<float>;
  plan.least_shared_columns = INT32_MAX;
}

}  // namespace

constinit const KernelDescriptor kDirect = {.name = HOTOPS_KERNEL_NAME("direct"),
                                            .tile = {kTileRows, kTileVectors * kLanes<float>},
                                            .packing = Packing::kNone,
                                            .suits = suits,
                                            .prepare = prepare};

}  // namespace hotops::cpu::HOTOPS_ISA
