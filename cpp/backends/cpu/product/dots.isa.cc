// A few rows times a `b` with dense columns, such as the weight of a linear layer. `b` streams past
// once, a few columns at a time, while a packed stretch of the rows stays in the first-level cache.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kPackedRowsBytes = 24 << 10;
constexpr int64_t kPrefetchBytes = 4 << 10;
constexpr int64_t kMostColumns = 384;
constexpr int kColumnGrain = 48;  // whole vectors, and whole groups of any width

constexpr int group_width(int rows) {
  if (kHasManyRegisters) return rows <= 6 ? 4 : 3;
  return rows <= 2 ? 4 : rows <= 6 ? 2 : 1;
}

template <class T>
struct Widened : Fused<Wide<T>> {
  using Element = T;
  HOTOPS_INLINE static auto load_b(const std::byte* from) { return load(as<T>(from)); }
  HOTOPS_INLINE static auto load_b(const std::byte* from, int count) {
    return load(as<T>(from), count);
  }
};

#if HOTOPS_HAS_PAIRED
struct InPairs : Paired {
  using Element = BFloat16;
  HOTOPS_INLINE static U32 load_b(const std::byte* from) { return load_units<Unit>(from); }
  HOTOPS_INLINE static U32 load_b(const std::byte* from, int count) {
    return load_pairs(from, count);
  }
};
#endif

template <int kFirst>
struct EveryOtherLane {
  static constexpr int of(int lane, int) { return 2 * lane + kFirst; }
};

// Adds the sum of the lanes of vector i to `to[i]`, for each i below `kOutputs`.
template <int kOutputs, int kLanesLeft, class W, int kCount>
HOTOPS_INLINE void add_lane_sums(W* to, const Vec<W> (&vectors)[kCount], bool is_first) {
  if constexpr (kLanesLeft == 1) {
    HOTOPS_UNROLL
    for (int i = 0; i < kCount; ++i) {
      W* const part = to + i * kLanes<W>;
      const int count = static_cast<int>(lesser(kLanes<W>, kOutputs - i * kLanes<W>));
      store_up_to(part, is_first ? vectors[i] : vectors[i] + load_up_to(part, count), count);
    }
  } else {
    Vec<W> folded[(kCount + 1) / 2];
    HOTOPS_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const Vec<W> x = vectors[i], y = vectors[lesser(i + 1, kCount - 1)];
      folded[i / 2] = shuffle<EveryOtherLane<0>>(x, y) + shuffle<EveryOtherLane<1>>(x, y);
    }
    add_lane_sums<kOutputs, kLanesLeft / 2>(to, folded, is_first);
  }
}

// One stretch of k, for all the columns of a block.
struct Sweep {
  const std::byte* a;  // packed
  int64_t a_stride;
  const std::byte* b;
  int64_t b_stride;
  int64_t columns, depth;
  std::byte* sums;  // column after column
  bool is_first;
  int64_t next_sweep;  // where `b` is read next, relative to `b`
};

template <class Math, int kRows>
void sweep_columns(const Sweep& sweep) {
  using W = typename Math::Sum;
  using Unit = typename Math::Unit;
  constexpr int kWidth = group_width(kRows);
  constexpr int kStep = kLanes<W> * Math::kTerms;
  constexpr int kElementBytes = sizeof(typename Math::Element);
  constexpr int kStepBytes = kStep * kElementBytes;
  const int64_t a_stride = sweep.a_stride, depth_bytes = sweep.depth * kElementBytes;
  const int64_t columns_ahead = kWidth * ceil_div(kPrefetchBytes, kWidth * depth_bytes);

  for (int64_t first = 0; first < sweep.columns; first += kWidth) {
    // Past the last column it is read again, into padding.
    const std::byte* b[kWidth];
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      b[i] = sweep.b + lesser(first + i, sweep.columns - 1) * sweep.b_stride;
    }
    int64_t ahead = columns_ahead * sweep.b_stride;
    if (first + columns_ahead >= sweep.columns) {
      ahead += sweep.next_sweep - sweep.columns * sweep.b_stride;
    }

    Vec<W> sums[kWidth * kRows];
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth * kRows; ++i) sums[i] = Vec<W>{};
    const std::byte* a = sweep.a;
    const auto add_step = [&](int64_t offset, auto... count) __attribute__((always_inline)) {
      Vec<Unit> columns[kWidth];
      HOTOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) columns[i] = Math::load_b(b[i] + offset, count...);
      HOTOPS_UNROLL
      for (int row = 0; row < kRows; ++row) {
        Vec<Unit> factors = load_units<Unit>(a + row * a_stride);
        if constexpr (kWidth > 1) keep_in_register(factors);
        HOTOPS_UNROLL
        for (int i = 0; i < kWidth; ++i) {
          sums[i * kRows + row] = Math::add_product(factors, columns[i], sums[i * kRows + row]);
        }
      }
      a += kVectorBytes;
    };
    int64_t offset = 0;
    for (; offset + kStepBytes <= depth_bytes; offset += kStepBytes) {
      if (kStepBytes == kCacheLineBytes || offset % kCacheLineBytes == 0) {
        HOTOPS_UNROLL
        for (int i = 0; i < kWidth; ++i) prefetch_to_l1(address_of(b[i]) + offset + ahead);
      }
      add_step(offset);
    }
    if (offset < depth_bytes)
      add_step(offset, static_cast<int>(depth_bytes - offset) / kElementBytes);
    add_lane_sums<kWidth * kRows, kLanes<W>>(as<W>(sweep.sums) + first * kRows, sums,
                                             sweep.is_first);
  }
}

template <class Math, int... kIndex>
void sweep_columns(int64_t rows, const Sweep& sweep, std::integer_sequence<int, kIndex...>) {
  static constexpr void (*kSweeps[])(const Sweep&) = {sweep_columns<Math, kIndex + 1>...};
  kSweeps[rows - 1](sweep);
}

template <class Math>
struct Layout {
  using W = typename Math::Sum;

  explicit Layout(const Plan& plan)
      : a_stride(round_up(ceil_div(plan.depth, Math::kTerms), kLanes<W>) + kLanes<W>),
        sums_stride(round_up(plan.most_columns, kColumnGrain)),
        a_bytes(plan.m * a_stride * sizeof(W)),
        sums_bytes(plan.m * sums_stride * sizeof(W)) {}

  int64_t a_stride;  // with a spare vector, so that rows fall into different cache sets
  int64_t sums_stride, a_bytes, sums_bytes;
};

template <class Math>
void multiply(const Plan& plan, const Block& block, std::byte* scratch) {
  using W = typename Math::Sum;
  constexpr int64_t kSize = sizeof(W);
  const Layout<Math> layout(plan);
  std::byte* const sums = scratch + layout.a_bytes;
  for (int64_t first = 0; first < plan.k; first += plan.depth) {
    const int64_t depth = lesser(plan.depth, plan.k - first);
    pack_a(as<typename Math::Unit>(scratch), layout.a_stride,
           {element_at(block.a, plan.a, 0, first), plan.a, block.rows, depth});
    const int64_t next_sweep =
        first + depth < plan.k ? depth * plan.b.row_stride
                               : block.columns * plan.b.column_stride - first * plan.b.row_stride;
    sweep_columns<Math>(block.rows,
                        {scratch, layout.a_stride * kSize, element_at(block.b, plan.b, first, 0),
                         plan.b.column_stride, block.columns, depth, sums, first == 0, next_sweep},
                        std::make_integer_sequence<int, kFewRows>{});
  }
  W* const by_rows = as<W>(sums + layout.sums_bytes);
  const Matrix by_columns{kSize, block.rows * kSize, kDTypeOf<W>};
  pack_a(by_rows, layout.sums_stride, {sums, by_columns, block.rows, block.columns});
  finish(plan, block, Sums<W>{by_rows, layout.sums_stride, 0, 0, block.rows, block.columns});
}

template <class Math>
void plan_as(Plan& plan) {
  constexpr int64_t kLineTerms = kCacheLineBytes / sizeof(typename Math::Element);
  const int64_t most_depth = kPackedRowsBytes / sizeof(typename Math::Unit) * Math::kTerms / plan.m;
  plan.depth = plan.k <= most_depth
                   ? plan.k
                   : round_up(ceil_div(plan.k, ceil_div(plan.k, most_depth)), kLineTerms);
  plan.kernel = multiply<Math>;
  plan.most_rows = plan.m;
  plan.most_columns = lesser(plan.n, kMostColumns);
  plan.column_grain = kColumnGrain;
  plan.least_shared_columns = plan.m <= 2 ? kColumnGrain : 2 * kColumnGrain;
  const Layout<Math> layout(plan);
  plan.scratch_bytes = layout.a_bytes + 2 * layout.sums_bytes;
}

}  // namespace

void plan_dots(Plan& plan) {
#if HOTOPS_HAS_PAIRED
  if (multiplies_in_pairs(plan)) return plan_as<InPairs>(plan);
#endif
  visit_float(plan.b.dtype, [&]<class T>(T) { plan_as<Widened<T>>(plan); });
}

}  // namespace hotops::cpu::HOTOPS_ISA
