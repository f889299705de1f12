// Products whose `b` is at most one vector wide and fits in half of the registers.

#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int kMostDepth = kVectorRegisters / 2;

template <class W, int kDepth, int kRows>
HOTOPS_INLINE void sum_rows(Vec<W> (&sums)[kRows], const std::byte* a, int64_t a_stride,
                            const Vec<W> (&b)[kDepth]) {
  HOTOPS_UNROLL
  for (int step = 0; step < kDepth; ++step) {
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec<W> factor = splat(as<W>(a + row * a_stride)[step]);
      sums[row] = fma(factor, b[step], step == 0 ? Vec<W>{} : sums[row]);
    }
  }
}

template <class W, int kDepth>
[[gnu::noinline]] void multiply(const ProductPlan& plan, const std::byte* a, const std::byte* b,
                                const std::byte* c, std::byte* out, int64_t rows, double alpha,
                                double beta) {
  const int columns = static_cast<int>(plan.n);
  const int64_t a_stride = plan.a.row_stride, out_stride = plan.out.row_stride;
  const Vec<W> alphas = splat(static_cast<W>(alpha));
  Vec<W> held[kDepth];
  HOTOPS_UNROLL
  for (int step = 0; step < kDepth; ++step) {
    held[step] = load_up_to(as<W>(b + step * plan.b.row_stride), columns);
  }

  int64_t row = 0;
  const auto multiply_rows = [&]<int kRows>() __attribute__((always_inline)) {
    for (; row + kRows <= rows; row += kRows) {
      Vec<W> sums[kRows] = {};
      sum_rows<W>(sums, a + row * a_stride, a_stride, held);
      HOTOPS_UNROLL
      for (int i = 0; i < kRows; ++i) sums[i] *= alphas;
      if (c != nullptr) [[unlikely]] {
        HOTOPS_UNROLL
        for (int i = 0; i < kRows; ++i) {
          const Vec<W> term = load_up_to(as<W>(c + (row + i) * plan.c.row_stride), columns);
          sums[i] = fma(splat(static_cast<W>(beta)), term, sums[i]);
        }
      }
      HOTOPS_UNROLL
      for (int i = 0; i < kRows; ++i)
        store_up_to(as<W>(out + (row + i) * out_stride), sums[i], columns);
    }
  };
  multiply_rows.template operator()<4>();
  multiply_rows.template operator()<1>();
}

template <class W, int kDepth>
void multiply_whole(const ProductPlan& plan, const void* a, const void* b, const void* c, void* out,
                    double alpha, double beta) {
  if (plan.c.dtype == DType::kNone || beta == 0) c = nullptr;
  multiply<W, kDepth>(plan, static_cast<const std::byte*>(a), static_cast<const std::byte*>(b),
                      static_cast<const std::byte*>(c), static_cast<std::byte*>(out), plan.m, alpha,
                      beta);
}

template <class W, int kDepth>
void multiply_block(const ProductPlan& plan, const Block& block, std::byte*) {
  multiply<W, kDepth>(plan, block.a, block.b, block.c, block.out, block.rows, block.alpha,
                      block.beta);
}

template <class W, int... kIndex>
void choose_depth(ProductPlan& plan, std::integer_sequence<int, kIndex...>) {
  static constexpr product::Entry kEntries[] = {multiply_whole<W, kIndex + 1>...};
  static constexpr product::Kernel kKernels[] = {multiply_block<W, kIndex + 1>...};
  plan.kernel = kKernels[plan.k - 1];
  plan.entry = kEntries[plan.k - 1];
}

bool suits(const ProductPlan& plan) {
  return plan.k <= kMostDepth && plan.n * sum_size(plan) <= kVectorBytes &&
         has_only_rows_of_sums(plan);
}

void prepare(ProductPlan& plan) {
  constexpr std::make_integer_sequence<int, kMostDepth> kDepths;
  plan.out.dtype == DType::kFloat64 ? choose_depth<double>(plan, kDepths)
                                    : choose_depth<float>(plan, kDepths);
}

}  // namespace

constinit const KernelDescriptor kRegisters = {.name = HOTOPS_KERNEL_NAME("registers"),
                                               .tile = {kTileRows, kLanes<float>},
                                               .packing = Packing::kNone,
                                               .suits = suits,
                                               .prepare = prepare};

}  // namespace hotops::cpu::HOTOPS_ISA
