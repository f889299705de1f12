// A few rows times a `b` with dense columns, such as the weight of a linear layer. The columns of a
// block are split into a few streams, which is how memory is read fastest. A group takes the next
// column of each, and meets all the packed rows, in one pass or several, while it is in the cache.
// With AVX-512, a band of groups take turns along k: that reads more streams than there are
// registers for, and shares each piece of the rows while it is in the first-level cache.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/paths.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kPackedRowsBytes = (kIsAvx512 ? 512 : 256) << 10;
constexpr int64_t kMostColumns = 768;
constexpr int kColumnGrain = 48;  // whole vectors, and whole groups of any width

constexpr int kMostPassRows = kHasManyRegisters ? 8 : 6;
// Where there are several passes. Some have fewer rows, but all have groups of one width.
constexpr int kSharedPassRows = kHasManyRegisters ? 6 : 4;
constexpr int kMostPasses = ceil_div(kMostDotRows, kSharedPassRows);

constexpr bool kTakesTurns = kIsAvx512;
constexpr int kMostStreams = 12;
constexpr int64_t kLongStreamBytes = 8 << 10;
constexpr int64_t kCachedBytes = 512 << 10;
constexpr int64_t kMostBytesWithoutTurns = 32 << 10;

constexpr int group_width(int64_t rows) {
  if (kHasManyRegisters) return rows <= 6 ? 4 : 3;
  return rows <= 2 ? 4 : rows == 5 || rows == 6 ? 2 : 3;
}

// How a block's columns are read from memory.
struct Pace {
  int64_t band;            // groups
  int64_t turn_bytes;      // of each column
  int64_t prefetch_bytes;  // for each stream
};

Pace choose_pace(const ProductPlan& plan, const Block& block, int width, int64_t depth_bytes) {
  // Further ahead, Zen 3 reads slower than with no prefetches at all.
  if (!kTakesTurns) return {1, depth_bytes, block.rows <= 4 ? 384 : 1024};
  // Where `b` may well be in the second-level cache, turns only cost time.
  if (plan.n <= kCachedBytes / depth_bytes) return {1, depth_bytes, 2048};
  // Zen 5 reads four streams a sixth faster than twelve, so there turns only serve large rows.
  if (prefers_few_streams() && block.rows * depth_bytes <= kMostBytesWithoutTurns) {
    return {1, depth_bytes, block.rows == 1 ? 1024 : 2048};
  }
  // Short streams end before the hardware's prefetcher has got going.
  const bool is_short = block.columns * depth_bytes < kMostStreams * kLongStreamBytes;
  // More rows have more sums to put aside after a turn.
  const int64_t least_turn_bytes = block.rows == 1 ? 256 : block.rows <= 4 ? 512 : 1024;
  const int64_t turns = greater(1, depth_bytes / least_turn_bytes);
  return {is_short ? 2 : kMostStreams / width,
          round_up(ceil_div(depth_bytes, turns), kCacheLineBytes), 512};
}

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

// Every `step`th group from `first`, and the bytes of their columns from `begin` to `end`.
struct Turn {
  int64_t first, step, begin, end;
};

// Some of the rows, against one stretch of k of the columns of a block.
template <class W>
struct Pass {
  void (*add_groups)(const Pass&, const Turn&);
  const std::byte* a;  // packed
  const std::byte* b;
  int64_t b_stride, depth_bytes, columns, groups;
  W* sums;
  int64_t sums_stride;
  W* waiting;  // the vectors of sums of a band, between its turns
  // Prefetches start this far from each column, and fall behind by `lag` bytes with each line read.
  int64_t ahead, lag;
};

template <class Math, int kRows>
HOTOPS_INLINE void add_group(const Pass<typename Math::Sum>& pass, int64_t group,
                             int64_t begin_byte, int64_t end_byte, typename Math::Sum* waiting) {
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
    b[i] = pass.b + lesser(group + i * pass.groups, pass.columns - 1) * pass.b_stride + begin_byte;
  }
  Vec<W> sums[kWidth * kRows];
  HOTOPS_UNROLL
  for (int i = 0; i < kWidth * kRows; ++i) sums[i] = Vec<W>{};
  if (begin_byte > 0) {
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth * kRows; ++i) sums[i] = load(waiting + i * kLanes<W>);
  }
  Vec<typename Math::Unit> columns[kWidth];

  const std::byte* a = pass.a + begin_byte * (kLineParts * kAStride / kCacheLineBytes);
  const std::byte* const end = pass.a + end_byte / kCacheLineBytes * kLineParts * kAStride;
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
  if (end_byte < pass.depth_bytes) {
    HOTOPS_UNROLL
    for (int i = 0; i < kWidth * kRows; ++i) store(waiting + i * kLanes<W>, sums[i]);
    return;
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
void add_groups(const Pass<typename Math::Sum>& pass, const Turn& turn) {
  using W = typename Math::Sum;
  W* waiting = pass.waiting;
  for (int64_t group = turn.first; group < pass.groups; group += turn.step) {
    if constexpr (kTakesTurns) {
      add_group<Math, kRows>(pass, group, turn.begin, turn.end, waiting);
      if (turn.end - turn.begin < pass.depth_bytes)
        waiting += group_width(kRows) * kRows * kLanes<W>;
    } else {
      add_group<Math, kRows>(pass, group, 0, pass.depth_bytes, waiting);
    }
  }
}

template <class Math, int... kIndex>
auto find_add_groups(int64_t rows, std::integer_sequence<int, kIndex...>) {
  static constexpr decltype(Pass<typename Math::Sum>::add_groups) kKernels[] = {
      add_groups<Math, kIndex + 1>...};
  return kKernels[rows - 1];
}

// A thread's scratch holds the packed rows, one row on its way there, the sums of a band
// between its turns, and the sums of the block. Offsets count bytes.
template <class Math>
struct Layout {
  using W = typename Math::Sum;

  explicit Layout(const ProductPlan& plan)
      : row_bytes(round_up(ceil_div(plan.depth, Math::kTerms), kLanes<W>) * sizeof(W)),
        sums_stride(round_up(plan.most_columns, kColumnGrain) + kLanes<W>),
        line(plan.m * row_bytes),
        waiting(line + row_bytes),
        sums(waiting + (kTakesTurns ? plan.m * kMostStreams * kVectorBytes : 0)),
        end(sums + plan.m * sums_stride * sizeof(W)) {}

  int64_t row_bytes, sums_stride, line, waiting, sums, end;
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
void add_stretch(const ProductPlan& plan, const Block& block, std::byte* scratch, int64_t first) {
  using W = typename Math::Sum;
  const Layout<Math> layout(plan);
  const int64_t depth = lesser(plan.depth, plan.k - first);
  const int64_t depth_bytes = depth * sizeof(typename Math::Element);
  const int64_t b_stride = plan.b.column_stride;
  const int64_t count = block.rows <= kMostPassRows ? 1 : ceil_div(block.rows, kSharedPassRows);
  const int width = group_width(count == 1 ? block.rows : kSharedPassRows);
  const int64_t groups = ceil_div(block.columns, width);
  const Pace pace = choose_pace(plan, block, width, depth_bytes);
  const int64_t turn = pace.turn_bytes;

  // Several passes share the prefetching of a later turn, so that memory is never idle.
  int64_t ahead = pace.prefetch_bytes;
  if (count > 1 && turn < depth_bytes) {
    ahead = turn;
  } else if (count > 1 || (b_stride != depth_bytes && depth_bytes <= 4 * ahead)) {
    ahead = ceil_div(ahead, depth_bytes) * b_stride;
  }
  Pass<W> passes[kMostPasses];
  for (int64_t i = 0, row = 0; i < count; ++i) {
    const int64_t rows = ceil_div(block.rows - row, count - i);
    std::byte* const packed = scratch + row * layout.row_bytes;
    if (!block.repeats_a || depth < plan.k) {
      pack_rows<Math>(packed, scratch + layout.line,
                      {element_at(block.a, plan.a, row, first), plan.a, rows, depth});
    }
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
        .waiting =
            as<W>(scratch + layout.waiting) + (kTakesTurns ? row * kMostStreams * kLanes<W> : 0),
        .ahead = ahead + turn * i / count,
        .lag = kCacheLineBytes - ceil_div(kCacheLineBytes, count)};
    row += rows;
  }
  if (pace.band == 1 && count == 1) return passes[0].add_groups(passes[0], {0, 1, 0, depth_bytes});
  const int64_t bands = ceil_div(groups, pace.band);
  for (int64_t band = 0; band < bands; ++band) {
    for (int64_t begin = 0; begin < depth_bytes; begin += turn) {
      const Turn next{band, bands, begin, lesser(depth_bytes, begin + turn)};
      for (int64_t i = 0; i < count; ++i) passes[i].add_groups(passes[i], next);
    }
  }
}

template <class Math>
void multiply(const ProductPlan& plan, const Block& block, std::byte* scratch) {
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
void prepare_as(ProductPlan& plan) {
  constexpr int64_t kLineTerms = kCacheLineBytes / sizeof(typename Math::Element);
  const int64_t most_depth = kPackedRowsBytes / sizeof(typename Math::Unit) * Math::kTerms / plan.m;
  plan.depth = plan.k <= most_depth
                   ? plan.k
                   : round_up(ceil_div(plan.k, ceil_div(plan.k, most_depth)), kLineTerms);
  plan.kernel = multiply<Math>;
  plan.most_columns = lesser(plan.n, kMostColumns);
  plan.least_shared_columns = plan.m <= 2 ? kColumnGrain : 2 * kColumnGrain;
  plan.scratch_bytes = Layout<Math>(plan).end;
}

void prepare(ProductPlan& plan) {
  visit_float(plan.b.dtype, [&]<class T>(T) {
    prepare_as<std::conditional_t<std::is_same_v<T, BFloat16>, EvenThenOdd, Widened<T>>>(plan);
  });
}

bool suits(const ProductPlan& plan) {
  return suits_dots(plan.m, plan.k, has_dense_columns(plan.b));
}

}  // namespace

constinit const KernelDescriptor kDots = {.name = HOTOPS_KERNEL_NAME("dots"),
                                          .tile = {kTileRows, kColumnGrain},
                                          .packing = Packing::kA,
                                          .suits = suits,
                                          .prepare = prepare};

#if HOTOPS_HAS_PAIRED
constinit const KernelDescriptor kDotsInPairs = {
    .name = "dots_avx512bf16",
    .features = feature::kAvx512Bf16,
    .tile = {kTileRows, kColumnGrain},
    .packing = Packing::kA,
    .suits = [](const ProductPlan& plan) { return multiplies_bfloat16(plan) && suits(plan); },
    .prepare = prepare_as<InPairs>};
#endif

}  // namespace hotops::cpu::HOTOPS_ISA
