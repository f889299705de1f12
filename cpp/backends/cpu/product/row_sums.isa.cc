// A few rows times a `b` with dense rows. `b` streams past once, a few rows at a time, while the
// sums stay in the cache.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kSumsBytes = (kIsAvx512 ? 24 : 128) << 10;
constexpr int64_t kPrefetchBytes = 4 << 10;
constexpr int64_t kPackedDepth = 128;
constexpr int kStepsAtOnce = 4;
constexpr int kVectorsAtOnce = kHasManyRegisters ? 4 : 2;
constexpr int kColumnGrain = 64;

template <class W>
struct Pass {
  const W* a;  // packed, in rows of kPackedDepth
  const std::byte* b;
  int64_t b_stride;
  W* sums;
  int64_t sums_stride;
  int64_t rows, columns;
  int64_t prefetch_offset;
};

template <class T, int kSteps, int kVectors, class Lanes>
HOTOPS_INLINE void add_vectors(const Pass<Wide<T>>& pass, int64_t column, Lanes lanes) {
  using W = Wide<T>;
  Vec<W> b[kSteps][kVectors];
  HOTOPS_UNROLL
  for (int step = 0; step < kSteps; ++step) {
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      const T* const from = as<T>(pass.b + step * pass.b_stride) + column + i * kLanes<T>;
      if (i * kLanes<T> * sizeof(T) % kCacheLineBytes == 0) {
        prefetch_to_l1(address_of(from) + pass.prefetch_offset);
      }
      b[step][i] = load(from, lanes);
    }
  }
  for (int64_t row = 0; row < pass.rows; ++row) {
    Vec<W> factors[kSteps];
    HOTOPS_UNROLL
    for (int step = 0; step < kSteps; ++step)
      factors[step] = splat(pass.a[row * kPackedDepth + step]);
    HOTOPS_UNROLL
    for (int i = 0; i < kVectors; ++i) {
      W* const place = pass.sums + row * pass.sums_stride + column + i * kLanes<T>;
      Vec<W> sum = load(place);
      HOTOPS_UNROLL
      for (int step = 0; step < kSteps; ++step) sum = fma(factors[step], b[step][i], sum);
      store(place, sum);
    }
  }
}

template <class T, int kSteps>
void add_steps(const Pass<Wide<T>> pass) {
  constexpr int kWidth = kVectorsAtOnce * kLanes<T>;
  int64_t column = 0;
  for (; column + kWidth <= pass.columns; column += kWidth) {
    add_vectors<T, kSteps, kVectorsAtOnce>(pass, column, AllLanes{});
  }
  for (; column < pass.columns; column += kLanes<T>) {
    add_vectors<T, kSteps, 1>(pass, column,
                              static_cast<int>(lesser(kLanes<T>, pass.columns - column)));
  }
}

// With a spare cache line, so that rows fall into different cache sets.
int64_t sums_stride(int64_t columns) { return round_up(columns, kColumnGrain) + 16; }

template <class T>
void multiply(const ProductPlan& plan, const Block& block, std::byte* scratch) {
  using W = Wide<T>;
  W* const packed = as<W>(scratch);
  W* const sums = packed + block.rows * kPackedDepth;
  const int64_t stride = sums_stride(block.columns), b_stride = plan.b.row_stride;
  const int64_t steps_ahead =
      kStepsAtOnce * ceil_div(kPrefetchBytes, kStepsAtOnce * block.columns * sizeof(T));
  __builtin_memset(sums, 0, block.rows * stride * sizeof(W));
  for (int64_t first = 0; first < plan.k; first += kPackedDepth) {
    const int64_t depth = lesser(kPackedDepth, plan.k - first);
    pack_a(packed, kPackedDepth,
           {element_at(block.a, plan.a, 0, first), plan.a, block.rows, depth});
    const auto pass_at = [&](int64_t step) {
      return Pass<W>{packed + step, block.b + (first + step) * b_stride,
                     b_stride,      sums,
                     stride,        block.rows,
                     block.columns, steps_ahead * b_stride};
    };
    int64_t step = 0;
    for (; step + kStepsAtOnce <= depth; step += kStepsAtOnce)
      add_steps<T, kStepsAtOnce>(pass_at(step));
    for (; step < depth; ++step) add_steps<T, 1>(pass_at(step));
  }
  finish(plan, block, Sums<W>{sums, stride, 0, 0, block.rows, block.columns});
}

bool suits(const ProductPlan& plan) {
  return suits_row_sums(plan.m, plan.n, has_dense_rows(plan.b)) && !reads_b_in_place(plan);
}

void prepare(ProductPlan& plan) {
  plan.kernel =
      visit_float(plan.b.dtype, []<class T>(T) -> product::Kernel { return multiply<T>; });
  plan.depth = kPackedDepth;
  plan.most_columns =
      lesser(plan.n, round_up(kSumsBytes / (plan.m * sum_size(plan)), kColumnGrain));
  // Short pieces of rows waste memory bandwidth.
  plan.least_shared_columns = static_cast<int32_t>(lesser(1024, greater(kColumnGrain, plan.n / 2)));
  plan.scratch_bytes = plan.m * (kPackedDepth + sums_stride(plan.most_columns)) * sum_size(plan);
}

}  // namespace

constinit const KernelDescriptor kRowSums = {.name = HOTOPS_KERNEL_NAME("row_sums"),
                                             .tile = {kTileRows, kColumnGrain},
                                             .packing = Packing::kA,
                                             .suits = suits,
                                             .prepare = prepare};

}  // namespace hotops::cpu::HOTOPS_ISA
