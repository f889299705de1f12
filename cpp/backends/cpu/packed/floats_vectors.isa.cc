// Products of packed floats in vectors. A panel meets every group of rows, a stretch of k at a
// time, while the next stretch is fetched. Few rows read several strips side by side instead. Each
// sum is one chain along a stretch, whatever the tile.

#include "backends/cpu/packed/floats.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using packed::kStreams, packed::Plan, packed::Task;

constexpr int kStripVectors = kCacheLineBytes / kVectorBytes;
constexpr int64_t kStretchUnits = 512;
constexpr int kMostStreamedRows = lesser(4, kFloatGroupRows);
// From this many rows on, a 16-bit stretch is widened once, in scratch. Beside the multiplications
// of AVX2 widening is nearly free, and the baseline does it in software.
constexpr int64_t kLeastRowsToWiden = kHasManyRegisters ? 32 : kVectorBytes == 32 ? INT64_MAX : 3;

// How a line of a strip is read: as `kUnits` operands for each vector of sums.
template <class T>
struct Lines : Fused<Wide<T>> {
  static constexpr int kUnits = sizeof(Wide<T>) / sizeof(T);

  HOTOPS_INLINE static Vec<Wide<T>> read(const std::byte* line, int unit, int vector) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      const U32 pairs = load_units<uint32_t>(line + vector * kVectorBytes);
      return bits_as<F32>(unit == 0 ? pairs << 16 : pairs & 0xffff0000);
    } else {
      return load(as<T>(line) + unit * kStripColumns<T> + vector * kLanes<T>);
    }
  }
};

#if HOTOPS_HAS_PAIRED
struct LinesInPairs : Paired {
  static constexpr int kUnits = 1;

  HOTOPS_INLINE static U32 read(const std::byte* line, int, int) { return load_units<Unit>(line); }
};
#endif

// A prepared group holds kUnrolledUnits of each row in turn, so that one pointer reads them all.
template <class Math>
void prepare_rows(const Plan& plan, const std::byte* a, int64_t rows, std::byte* prepared,
                  std::byte*) {
  using Unit = typename Math::Unit;
  constexpr int64_t kPieceUnits = 512, kPieceSteps = kPieceUnits * Math::kTerms;
  constexpr int64_t kRunBytes = kUnrolledUnits * sizeof(Unit);
  alignas(kVectorBytes) Unit piece[kPieceUnits];
  for (int64_t first = 0; first < plan.k; first += kPieceSteps) {
    const int64_t depth = lesser(kPieceSteps, plan.k - first);
    const int64_t runs = ceil_div(depth, kUnrolledUnits * Math::kTerms);
    for (int64_t row = 0; row < rows; ++row) {
      __builtin_memset(piece + (runs - 1) * kUnrolledUnits, 0, kRunBytes);
      pack_a(piece, 0, {element_at(a, plan.a, row, first), plan.a, 1, depth});
      for (int64_t run = 0; run < runs; ++run) {
        __builtin_memcpy(prepared + (run * rows + row) * kRunBytes, piece + run * kUnrolledUnits,
                         kRunBytes);
      }
    }
    prepared += runs * rows * kRunBytes;
  }
}

// One group of rows against one stretch of a panel. Strides count bytes.
struct Pass {
  const std::byte* a;
  const std::byte* b;
  int64_t strip_stride;
  int64_t runs;  // of kUnrolledUnits
  std::byte* sums;
  int64_t sums_stride;
  bool adds;  // to the sums of earlier stretches
  // Each line that is read prefetches in one of the panel's strips, and after all of them the
  // prefetches move on by `pace`.
  uintptr_t ahead;
  int64_t ahead_stride, pace;
};

template <class Math, int kRows, int kStrips>
HOTOPS_INLINE void add_unit(Vec<typename Math::Sum> (&sums)[kRows][kStrips * kStripVectors],
                            const std::byte*& a, const std::byte* const (&lines)[kStrips],
                            int unit) {
  using Unit = typename Math::Unit;
  // Where registers are short, each strip loads the rows' factors again.
  constexpr bool kFits = (kRows + 1) * kStrips * kStripVectors + 2 <= kVectorRegisters;
  constexpr int kHeld = kFits ? kStrips * kStripVectors : kStripVectors;
  HOTOPS_UNROLL
  for (int first = 0; first < kStrips * kStripVectors; first += kHeld) {
    if (first > 0) a = opaque(a);
    Vec<Unit> terms[kHeld];
    HOTOPS_UNROLL
    for (int i = 0; i < kHeld; ++i) {
      terms[i] =
          Math::read(lines[(first + i) / kStripVectors] + unit / Math::kUnits * kCacheLineBytes,
                     unit % Math::kUnits, i % kStripVectors);
    }
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec<Unit> factor =
          broadcast_unit<Unit>(a + (row * kUnrolledUnits + unit) * sizeof(Unit));
      HOTOPS_UNROLL
      for (int i = 0; i < kHeld; ++i) {
        sums[row][first + i] = Math::add_product(factor, terms[i], sums[row][first + i]);
      }
    }
  }
}

// As many as leave a quarter of the registers for operands.
constexpr int strips_at_once(int64_t rows) {
  int strips = kPanelStrips;
  while (rows * strips * kStripVectors > kVectorRegisters * 3 / 4) strips /= 2;
  return strips;
}

template <class Math, int kRows>
void multiply_group(const Pass& pass) {
  using W = typename Math::Sum;
  constexpr int kStrips = strips_at_once(kRows);
  constexpr int kVectors = kStrips * kStripVectors;
  constexpr int64_t kRunBytes = kRows * kUnrolledUnits * sizeof(typename Math::Unit);
  const int64_t ahead_stride = pass.ahead_stride, pace = pass.pace;
  uintptr_t ahead = pass.ahead;
  for (int strip = 0; strip < kPanelStrips; strip += kStrips) {
    Vec<W> sums[kRows][kVectors];
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Vec<W>{};
    const std::byte* lines[kStrips];
    HOTOPS_UNROLL
    for (int i = 0; i < kStrips; ++i) lines[i] = pass.b + (strip + i) * pass.strip_stride;
    const std::byte* a = pass.a;
    const std::byte* const end = a + pass.runs * kRunBytes;
    for (; a != end; a += kRunBytes) {
      HOTOPS_UNROLL
      for (int unit = 0; unit < kUnrolledUnits; ++unit) {
        if (unit % Math::kUnits == 0) {
          const int first = unit / Math::kUnits * kStrips % kPanelStrips;
          HOTOPS_UNROLL
          for (int i = 0; i < kStrips; ++i) prefetch_to_l2(ahead + (first + i) * ahead_stride);
          if (first + kStrips == kPanelStrips) ahead += pace;
        } else {
          // Both halves of a pair load it, since no register is free to keep it.
          HOTOPS_UNROLL
          for (int i = 0; i < kStrips; ++i) lines[i] = opaque(lines[i]);
        }
        add_unit<Math, kRows, kStrips>(sums, a, lines, unit);
      }
      HOTOPS_UNROLL
      for (int i = 0; i < kStrips; ++i) {
        lines[i] = opaque(lines[i] + kUnrolledUnits / Math::kUnits * kCacheLineBytes);
      }
    }
    const bool adds = pass.adds;
    const int64_t sums_stride = pass.sums_stride;
    std::byte* row_sums = pass.sums + strip * kCacheLineBytes;
    HOTOPS_UNROLL
    for (int row = 0; row < kRows; ++row, row_sums += sums_stride) {
      W* const to = as<W>(row_sums);
      if (adds) {
        HOTOPS_UNROLL
        for (int i = 0; i < kVectors; ++i) sums[row][i] += load(to + i * kLanes<W>);
      }
      HOTOPS_UNROLL
      for (int i = 0; i < kVectors; ++i) store(to + i * kLanes<W>, sums[row][i]);
    }
  }
}

// Some strips, `apart` from each other, take turns run by run.
template <class Math, int kRows>
void multiply_streams(const Plan& plan, const Task& task, int64_t strip, int streams,
                      int64_t apart) {
  using W = typename Math::Sum;
  struct Sums {
    Vec<W> of[kRows][kStripVectors];
  };
  constexpr int64_t kRowsBytes = kRows * kUnrolledUnits * sizeof(typename Math::Unit);
  constexpr int64_t kRunBytes = kUnrolledUnits / Math::kUnits * kCacheLineBytes;
  const int64_t strip_stride = plan.panel_bytes / kPanelStrips;
  const int64_t all_runs = ceil_div(plan.k, kUnrolledUnits * Math::kTerms);
  const auto for_each_sum = [](auto visit) HOTOPS_INLINE_LAMBDA {
    HOTOPS_UNROLL
    for (int i = 0; i < kRows * kStripVectors; ++i) visit(i / kStripVectors, i % kStripVectors);
  };
  for (int64_t first = 0; first < all_runs; first += plan.depth) {
    Sums all[kStreams] = {};
    for (int64_t run = first, end = lesser(all_runs, first + plan.depth); run < end; ++run) {
      const std::byte* line = task.panels + strip * strip_stride + run * kRunBytes;
      for (int stream = 0; stream < streams; ++stream, line += apart * strip_stride) {
        const std::byte* a = opaque(task.prepared + run * kRowsBytes);
        Sums held;
        for_each_sum([&](int row, int i)
                         HOTOPS_INLINE_LAMBDA { held.of[row][i] = all[stream].of[row][i]; });
        HOTOPS_UNROLL
        for (int unit = 0; unit < kUnrolledUnits; ++unit) {
          add_unit<Math, kRows, 1>(held.of, a, {line}, unit);
        }
        for_each_sum([&](int row, int i)
                         HOTOPS_INLINE_LAMBDA { all[stream].of[row][i] = held.of[row][i]; });
      }
    }
    for (int stream = 0; stream < streams; ++stream) {
      std::byte* const sums = task.sums + (strip + stream * apart) * kCacheLineBytes;
      for_each_sum([&](int row, int i) HOTOPS_INLINE_LAMBDA {
        W* const to = as<W>(sums + row * task.sums_stride) + i * kLanes<W>;
        store(to, first == 0 ? all[stream].of[row][i] : all[stream].of[row][i] + load(to));
      });
    }
  }
}

template <class Math, int kRows = 1>
void multiply_in_streams(const Plan& plan, const Task& task) {
  if constexpr (kRows < kMostStreamedRows) {
    if (task.rows > kRows) return multiply_in_streams<Math, kRows + 1>(plan, task);
  }
  packed::for_each_set_of_streams(ceil_div(task.columns, kStripColumns<typename Math::Sum>),
                                  [&](int64_t strip, int streams, int64_t apart) {
                                    multiply_streams<Math, kRows>(plan, task, strip, streams,
                                                                  apart);
                                  });
}

using GroupKernel = void (*)(const Pass&);

template <class Math, int... kIndex>
const GroupKernel* group_kernels(std::integer_sequence<int, kIndex...>) {
  static constexpr GroupKernel kKernels[] = {multiply_group<Math, kIndex + 1>...};
  return kKernels;
}

template <class Math>
void widen_stretch(float* to, const std::byte* from, int64_t strip_stride, int64_t bytes) {
  for (int strip = 0; strip < kPanelStrips; ++strip, from += strip_stride) {
    for (int64_t line = 0; line < bytes; line += kCacheLineBytes) {
      HOTOPS_UNROLL
      for (int i = 0; i < Math::kUnits * kStripVectors; ++i, to += kLanes<float>) {
        store(to, Math::read(from + line, i / kStripVectors, i % kStripVectors));
      }
    }
  }
}

template <class Math>
void multiply(const Plan& plan, const Task& task, [[maybe_unused]] std::byte* scratch) {
  if (task.rows <= kMostStreamedRows) return multiply_in_streams<Math>(plan, task);
  using W = typename Math::Sum;
  constexpr std::make_integer_sequence<int, kFloatGroupRows> kHeights;
  constexpr int64_t kRunLines = kUnrolledUnits / Math::kUnits,
                    kRunBytes = kRunLines * kCacheLineBytes;
  const int64_t strip_stride = plan.panel_bytes / kPanelStrips;
  const int64_t all_runs = ceil_div(plan.k, kUnrolledUnits * Math::kTerms);
  const bool widens = Math::kUnits > 1 && task.rows >= kLeastRowsToWiden;
  const GroupKernel* const kernels =
      widens ? group_kernels<Lines<float>>(kHeights) : group_kernels<Math>(kHeights);

  // Each tile fetches a share of the next stretch, so that memory is never idle.
  const int64_t row_share = ceil_div(plan.depth * kRunBytes, task.rows);
  const auto pace_of = [&](int64_t rows) {
    return ceil_div(rows * kCacheLineBytes, task.rows * (widens ? Math::kUnits : 1));
  };
  const int64_t full_pace = pace_of(kFloatGroupRows),
                last_pace = pace_of(task.rows % kFloatGroupRows);

  const std::byte* panel = task.panels;
  for (int64_t column = 0; column < task.columns;
       column += kPanelStrips * kStripColumns<W>, panel += plan.panel_bytes) {
    for (int64_t first = 0; first < all_runs; first += plan.depth) {
      const int64_t runs = lesser(plan.depth, all_runs - first);
      const bool is_last = first + runs == all_runs;
      const std::byte* const stretch = panel + first * kRunBytes;
      const int64_t to_next_panel = is_last ? plan.panel_bytes - all_runs * kRunBytes : 0;
      Pass pass{.a = nullptr,
                .b = stretch,
                .strip_stride = strip_stride,
                .runs = runs,
                .sums = task.sums + column * sizeof(W),
                .sums_stride = task.sums_stride,
                .adds = first > 0,
                .ahead = address_of(stretch) + runs * kRunBytes + to_next_panel,
                .ahead_stride = strip_stride,
                .pace = 0};
      if constexpr (Math::kUnits > 1) {
        if (widens) {
          widen_stretch<Math>(as<float>(scratch), stretch, strip_stride, runs * kRunBytes);
          pass.b = scratch;
          pass.strip_stride = runs * kUnrolledUnits * kCacheLineBytes;
        }
      }
      for (int64_t row = 0; row < task.rows; row += kFloatGroupRows) {
        const int64_t rows = lesser(kFloatGroupRows, task.rows - row);
        pass.a = task.prepared + row * plan.prepared_row_bytes +
                 first * rows * kUnrolledUnits * sizeof(typename Math::Unit);
        pass.pace = rows == kFloatGroupRows ? full_pace : last_pace;
        kernels[rows - 1](pass);
        pass.sums += rows * task.sums_stride;
        pass.ahead += rows * row_share;
      }
    }
  }
}

template <class Math>
void prepare_as(Plan& plan) {
  using Unit = typename Math::Unit;
  const int64_t runs = ceil_div(plan.k, kUnrolledUnits * Math::kTerms);
  plan.prepare_rows = prepare_rows<Math>;
  plan.multiply = multiply<Math>;
  plan.depth = ceil_div(runs, ceil_div(runs, kStretchUnits / kUnrolledUnits));  // in runs
  plan.prepared_row_bytes = runs * kUnrolledUnits * sizeof(Unit);
  plan.scratch_bytes = Math::kUnits > 1 && plan.m >= kLeastRowsToWiden
                           ? kPanelStrips * plan.depth * kUnrolledUnits * kCacheLineBytes
                           : 0;
  // Every panel reads all the rows of a task, so they should stay in some cache.
  plan.most_rows = round_up(kIsAvx512 ? 256 : 128, kFloatGroupRows);
  plan.most_columns = 256;
  plan.most_streamed_rows = kMostStreamedRows;
  plan.row_nanoseconds = 0.03f * plan.prepared_row_bytes;
  plan.column_nanoseconds = 0.04f * packed::row_bytes_of(plan.form);
  plan.sum_nanoseconds = (0.17f / kVectorBytes) * plan.prepared_row_bytes;
}

}  // namespace

void prepare_fused_floats(Plan& plan) {
  visit_float(plan.form.dtype, [&]<class T>(T) { prepare_as<Lines<T>>(plan); });
}

#if HOTOPS_HAS_PAIRED
void prepare_paired_floats(Plan& plan) { prepare_as<LinesInPairs>(plan); }
#endif

}  // namespace hotops::cpu::HOTOPS_ISA
