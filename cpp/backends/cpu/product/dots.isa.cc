// A few rows times a `b` with dense columns, such as the weight of a linear layer. The columns of a
// block are split into a few streams, which is how memory is read fastest. A group takes the next
// column of each, and meets all the packed rows, in one pass or several, while it is in the cache.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kPackedRowsBytes = 256 << 10;
constexpr int64_t kMostColumns = 768;
constexpr int kColumnGrain = 48;  // whole vectors, and whole groups of any width

constexpr int kMostPassRows = kHasManyRegisters ? 8 : 6;
constexpr int kSharedPassRows = 4;  // where there are several passes; some have one row fewer

constexpr int group_width(int64_t rows) {
  if (kHasManyRegisters) return rows <= 6 ? 4 : 3;
  return rows <= 2 ? 4 : rows == 5 || rows == 6 ? 2 : 3;
}

// For each stream. Further ahead, Zen 3 reads slower than with no prefetches at all.
int64_t prefetch_bytes(int64_t rows) { return kIsAvx512 ? 2048 : rows <= 4 ? 384 : 1024; }

// How `b` is read: whole cache lines as vectors that each give `kParts` operands, and the rest by
// count.
template <class T>
struct Widened : Fused<Wide<T>> {
  using Element = T;
  static constexpr int kParts = 1;
  HOTOPS_INLINE static auto load_part(const std::byte* from, int) { return load(as<T>(from)); }
  HOTOPS_INLINE static auto load_some(const std::byte* from, int count) {
    return load_up_to(as<T>(from), count);
  }
};

// One instruction widens the even elements of a vector, and another the odd ones.
struct EvenThenOdd : Widened<BFloat16> {
  static constexpr int kParts = 2;
  HOTOPS_INLINE static F32 load_part(const std::byte* from, int part) {
    const U32 pairs = load_units<uint32_t>(from);
    return bits_as<F32>(part == 0 ? pairs << 16 : pairs & 0xffff0000);
  }
};

#if HOTOPS_HAS_PAIRED
struct InPairs : Paired {
  using Element = BFloat16;
  static constexpr int kParts = 1;
  HOTOPS_INLINE static U32 load_part(const std::byte* from, int) { return load_units<Unit>(from); }
  HOTOPS_INLINE static U32 load_some(const std::byte* from, int count) {
    return load_pairs(from, count);
  }
};
#endif

// Of each `kSpan` lanes, the first half takes every other `kRun` lanes of the same span of `x`, and
// the second half those of `y`.
template <int kRun, int kSpan, int kFirst>
struct EveryOther {
  static constexpr int of(int lane, int lanes) {
    const int place = lane % (kSpan / 2);
    return (lane & kSpan / 2 ? lanes : 0) + lane / kSpan * kSpan +
           (place / kRun * 2 + kFirst) * kRun + place % kRun;
  }
};

// Stores the sum of the lanes of vector i at `to[i]`, padded to whole vectors. Shuffles within 16
// bytes are the cheapest, so they come first, while there are many vectors.
template <int kSummed = 1, class W, int kCount>
HOTOPS_INLINE void store_lane_sums(W* to, const Vec<W> (&vectors)[kCount]) {
  if constexpr (kSummed == kLanes<W>) {
    HOTOPS_UNROLL
    for (int i = 0; i < kCount; ++i) store(to + i * kLanes<W>, vectors[i]);
  } else {
    constexpr int kNear = 16 / sizeof(W);
    constexpr int kRun = kSummed < kNear ? 1 : kNear, kSpan = kSummed < kNear ? kNear : kLanes<W>;
    Vec<W> folded[(kCount + 1) / 2];
    HOTOPS_UNROLL
    for (int i = 0; i < kCount; i += 2) {
      const Vec<W> x = vectors[i], y = vectors[lesser(i + 1, kCount - 1)];
      folded[i / 2] =
          shuffle<EveryOther<kRun, kSpan, 0>>(x, y) + shuffle<EveryOther<kRun, kSpan, 1>>(x, y);
    }
    store_lane_sums<kSummed * 2>(to, folded);
  }
}

template <class Math, int kRows, int kWidth>
HOTOPS_INLINE void add_products(Vec<typename Math::Sum> (&sums)[kWidth * kRows], const std::byte* a,
                                const Vec<typename Math::Unit> (&columns)[kWidth]) {
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row) {
    const auto factors = load_units<typename Math::Unit>(a + row * kVectorBytes);
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      sums[i * kRows + row] = Math::add_product(factors, columns[i], sums[i * kRows + row]);
    }
  }
}

// Some of the rows, against one stretch of k of the columns of a block.
template <class W>
struct Pass {
  void (*add_groups)(const Pass&, int64_t first, int64_t end);
  const std::byte* a;  // packed
  const std::byte* b;
  int64_t b_stride, depth_bytes, columns, groups;
  W* sums;
  int64_t sums_stride;
  // Prefetches start this far from each column, and fall behind by `lag` bytes with each line read.
  int64_t ahead, lag;
};

template <class Math, int kRows>
HOTOPS_INLINE void add_group(const Pass<typename Math::Sum>& pass, int64_t group) {
  using W = typename Math::Sum;
  constexpr int kWidth = group_width(kRows);
  constexpr int kElementBytes = sizeof(typename Math::Element);
  constexpr int kPartBytes = kLanes<W> * Math::kTerms * kElementBytes;
  constexpr int kLineParts = kCacheLineBytes / kPartBytes;
  constexpr int kAStride = kRows * kVectorBytes;
  // Where registers are short, each part loads its vector again.
  constexpr bool kLoadsPerPart = Math::kParts > 1 && kWidth * (kRows + 2) + 2 > kVectorRegisters;

  // Past the last column it is read again, into padding.
  const std::byte* b[kWidth];
  HOTOPS_UNROLL
  for (int i = 0; i < kWidth; ++i) {
    b[i] = pass.b + lesser(group + i * pass.groups, pass.columns - 1) * pass.b_stride;
  }
  Vec<W> sums[kWidth * kRows];
  HOTOPS_UNROLL
  for (int i = 0; i < kWidth * kRows; ++i) sums[i] = Vec<W>{};
  Vec<typename Math::Unit> columns[kWidth];

  const std::byte* a = pass.a;
  const std::byte* const end = a + pass.depth_bytes / kCacheLineBytes * kLineParts * kAStride;
  for (int64_t ahead = pass.ahead; a != end; a += kLineParts * kAStride, ahead -= pass.lag) {
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) prefetch_to_l1(address_of(b[i]) + ahead);
    HOTOPS_UNROLL
    for (int part = 0; part < kLineParts; ++part) {
      const int within = part % Math::kParts;
      HOTOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        if constexpr (kLoadsPerPart) b[i] = opaque(b[i]);
        columns[i] = Math::load_part(b[i] + (part - within) * kPartBytes, within);
      }
      add_products<Math, kRows>(sums, a + part * kAStride, columns);
    }
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) b[i] = opaque(b[i] + kCacheLineBytes);
  }
  const int rest = pass.depth_bytes % kCacheLineBytes;
  for (int offset = 0; offset < rest; offset += kPartBytes, a += kAStride) {
    const int count = static_cast<int>(lesser(kPartBytes, rest - offset)) / kElementBytes;
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) columns[i] = Math::load_some(b[i] + offset, count);
    add_products<Math, kRows>(sums, a, columns);
  }

  W totals[round_up(kWidth * kRows, kLanes<W>)];
  store_lane_sums(totals, sums);
  W* to = pass.sums + group;
  HOTOPS_UNROLL
  for (int row = 0; row < kRows; ++row, to += pass.sums_stride) {
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) to[i * pass.groups] += totals[i * kRows + row];
  }
}

template <class Math, int kRows>
void add_groups(const Pass<typename Math::Sum>& pass, int64_t first, int64_t end) {
  for (int64_t group = first; group < end; ++group) add_group<Math, kRows>(pass, group);
}

template <class Math, int... kIndex>
auto find_add_groups(int64_t rows, std::integer_sequence<int, kIndex...>) {
  static constexpr decltype(Pass<typename Math::Sum>::add_groups) kKernels[] = {
      add_groups<Math, kIndex + 1>...};
  return kKernels[rows - 1];
}

// A thread's scratch holds the packed rows, one row on its way there, and the sums. Offsets count
// bytes.
template <class Math>
struct Layout {
  using W = typename Math::Sum;

  explicit Layout(const Plan& plan)
      : row_bytes(round_up(ceil_div(plan.depth, Math::kTerms), kLanes<W>) * sizeof(W)),
        sums_stride(round_up(plan.most_columns, kColumnGrain) + kLanes<W>),
        line(plan.m * row_bytes),
        sums(line + row_bytes),
        end(sums + plan.m * sums_stride * sizeof(W)) {}

  int64_t row_bytes, sums_stride, line, sums, end;
};

// Packs a vector of each row in turn, so that one pointer reads them all, in the order of the
// parts.
template <class Math>
void pack_rows(std::byte* to, std::byte* spare, const Region& from) {
  using Unit = typename Math::Unit;
  constexpr int kCount = kLanes<Unit>;
  const int64_t vectors = ceil_div(from.columns, kCount * Math::kTerms),
                stride = from.rows * kCount;
  const Unit* const line = as<Unit>(spare);
  for (int64_t row = 0; row < from.rows; ++row) {
    pack_a(as<Unit>(spare), 0,
           {element_at(from.first, from.matrix, row, 0), from.matrix, 1, from.columns});
    Unit* const packed = as<Unit>(to) + row * kCount;
    int64_t i = 0;
    if constexpr (Math::kParts == 2) {
      constexpr int64_t kLineTerms = kCacheLineBytes / sizeof(typename Math::Element);
      for (; i < from.columns / kLineTerms * kLineTerms / kCount; i += 2) {
        const F32 x = load(line + i * kCount), y = load(line + (i + 1) * kCount);
        store(packed + i * stride, shuffle<EveryOther<1, kCount, 0>>(x, y));
        store(packed + (i + 1) * stride, shuffle<EveryOther<1, kCount, 1>>(x, y));
      }
    }
    for (; i < vectors; ++i) store(packed + i * stride, load(line + i * kCount));
  }
}

template <class Math>
void add_stretch(const Plan& plan, const Block& block, std::byte* scratch, int64_t first) {
  using W = typename Math::Sum;
  const Layout<Math> layout(plan);
  const int64_t depth = lesser(plan.depth, plan.k - first);
  const int64_t depth_bytes = depth * sizeof(typename Math::Element);
  const int64_t b_stride = plan.b.column_stride;
  const int64_t groups = ceil_div(block.columns, group_width(block.rows));
  const int64_t count = block.rows <= kMostPassRows ? 1 : ceil_div(block.rows, kSharedPassRows);

  // Several passes share the prefetching of a later group, so that memory is never idle.
  int64_t ahead = prefetch_bytes(block.rows);
  if (count > 1 || (b_stride != depth_bytes && depth_bytes <= 4 * ahead)) {
    ahead = ceil_div(ahead, depth_bytes) * b_stride;
  }
  Pass<W> passes[ceil_div(kMostDotRows, kSharedPassRows)];
  for (int64_t i = 0, row = 0; i < count; ++i) {
    const int64_t rows = ceil_div(block.rows - row, count - i);
    std::byte* const packed = scratch + row * layout.row_bytes;
    pack_rows<Math>(packed, scratch + layout.line,
                    {element_at(block.a, plan.a, row, first), plan.a, rows, depth});
    passes[i] = {
        .add_groups = find_add_groups<Math>(rows, std::make_integer_sequence<int, kMostPassRows>{}),
        .a = packed,
        .b = element_at(block.b, plan.b, first, 0),
        .b_stride = b_stride,
        .depth_bytes = depth_bytes,
        .columns = block.columns,
        .groups = groups,
        .sums = as<W>(scratch + layout.sums) + row * layout.sums_stride,
        .sums_stride = layout.sums_stride,
        .ahead = ahead + depth_bytes * i / count,
        .lag = kCacheLineBytes - ceil_div(kCacheLineBytes, count)};
    row += rows;
  }
  if (count == 1) return passes[0].add_groups(passes[0], 0, groups);
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t i = 0; i < count; ++i) passes[i].add_groups(passes[i], group, group + 1);
  }
}

template <class Math>
void multiply(const Plan& plan, const Block& block, std::byte* scratch) {
  using W = typename Math::Sum;
  const Layout<Math> layout(plan);
  W* const sums = as<W>(scratch + layout.sums);
  for (int64_t row = 0; row < block.rows; ++row) {
    __builtin_memset(sums + row * layout.sums_stride, 0,
                     round_up(block.columns, kColumnGrain) * sizeof(W));
  }
  for (int64_t first = 0; first < plan.k; first += plan.depth)
    add_stretch<Math>(plan, block, scratch, first);
  finish(plan, block, Sums<W>{sums, layout.sums_stride, 0, 0, block.rows, block.columns});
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
  plan.scratch_bytes = Layout<Math>(plan).end;
}

}  // namespace

void plan_dots(Plan& plan) {
#if HOTOPS_HAS_PAIRED
  if (multiplies_in_pairs(plan)) return plan_as<InPairs>(plan);
#endif
  visit_float(plan.b.dtype, [&]<class T>(T) {
    plan_as<std::conditional_t<std::is_same_v<T, BFloat16>, EvenThenOdd, Widened<T>>>(plan);
  });
}

}  // namespace hotops::cpu::HOTOPS_ISA
