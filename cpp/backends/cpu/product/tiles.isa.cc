// Any product, as tiles. For each stretch of k, the block's columns of `b` are packed into panels
// one tile wide, which stay in the second-level cache while the rows of `a` pass by. `a` is read
// where it lies if its rows are dense and need no widening, and so is a small `b`.

#include "backends/cpu/product/finish.h"
#include "backends/cpu/product/pack.h"
#include "backends/cpu/product/paths.h"
#include "backends/cpu/product/tile.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int64_t kPackedBBytes = 256 << 10;
constexpr int64_t kMostSteps = 1024;
constexpr int64_t kInPlaceBBytes = (kIsAvx512 ? 64 : 24) << 10;
constexpr int64_t kGroupRows = kIsAvx512 ? 48 : 24;
constexpr int64_t kMostRowsWithSums = round_up(1024, kTileRows);
constexpr int64_t kPrefetchingNanoseconds = 30000;

// Whether `a` is a weight that comes from memory, and `b` the few rows that it multiplies.
bool streams_a(const ProductPlan& plan) {
  return plan.is_transposed && plan.n <= kMostStreamedColumns && plan.m >= plan.n &&
         has_dense_rows(plan.a);
}

template <class Math>
bool reads_a_in_place(const ProductPlan& plan) {
  if (Math::kTerms == 2) return has_dense_rows(plan.a) && plan.k % 2 == 0;
  return has_rows_of_sums(plan.a);
}

// A thread's scratch holds packed `b`, a group of packed rows of `a`, and the sums of earlier
// stretches of k. Spare vectors make rows fall into different cache sets.
template <class Math>
struct Layout {
  using W = typename Math::Sum;

  explicit Layout(const ProductPlan& plan) {
    const int64_t steps = ceil_div(plan.depth, Math::kTerms);
    const int64_t row_bytes = round_up(plan.most_columns, kLanes<W>) * sizeof(W);
    a_stride = round_up(steps, kLanes<W>) * sizeof(W) + kVectorBytes;
    sums_stride = row_bytes + kVectorBytes;
    b_bytes = plan.descriptor->packing == Packing::kAAndB ? steps * row_bytes : 0;
    a_bytes = reads_a_in_place<Math>(plan) ? 0 : lesser(plan.m, kGroupRows) * a_stride;
    sums_bytes = plan.depth < plan.k ? plan.most_rows * sums_stride : 0;
  }

  int64_t a_stride, sums_stride, b_bytes, a_bytes, sums_bytes;
};

// The vectors of the next panel. The last two share theirs evenly, since narrow tiles are slow.
HOTOPS_INLINE int64_t next_panel(int64_t vectors_left) {
  if (vectors_left <= kTileVectors) return vectors_left;
  return lesser(kTileVectors, ceil_div(vectors_left, 2));
}

template <class Math>
class BlockProduct {
  using W = typename Math::Sum;
  using Unit = typename Math::Unit;

 public:
  BlockProduct(const ProductPlan& plan, const Block& block, std::byte* scratch)
      : plan_(plan),
        block_(block),
        layout_(plan),
        packed_b_(scratch),
        packed_a_(packed_b_ + layout_.b_bytes),
        sums_(packed_a_ + layout_.a_bytes),
        prefetches_(plan.nanoseconds > kPrefetchingNanoseconds) {}

  void run() {
    for (first_ = 0; first_ < plan_.k; first_ += plan_.depth) {
      depth_ = lesser(plan_.depth, plan_.k - first_);
      tile_.steps = ceil_div(depth_, Math::kTerms);
      if (layout_.b_bytes > 0) pack_panels();
      if (prefetches_ && !streams_a(plan_)) {
        ahead_.aim_at_b(plan_, block_, first_ + depth_, turns_of(block_.rows));
      }
      for (int64_t row = 0; row < block_.rows; row += kGroupRows) {
        const int64_t rows = lesser(kGroupRows, block_.rows - row);
        if (prefetches_ && streams_a(plan_)) {
          ahead_.aim_at_a(plan_, block_, row + rows, kGroupRows, first_, turns_of(rows));
        }
        multiply_group(row, rows);
      }
    }
  }

 private:
  void pack_panels() {
    // Dense rows are read a few at a time across all panels, so that each is read in one go.
    const int64_t slice = has_dense_rows(plan_.b) ? 16 : depth_;
    for (int64_t done = 0; done < depth_; done += slice) {
      for (int64_t column = 0, width; column < block_.columns; column += width) {
        width = next_panel(ceil_div(block_.columns - column, kLanes<W>)) * kLanes<W>;
        pack_b(as<Unit>(packed_b_) + column * tile_.steps + done / Math::kTerms * width, width,
               {element_at(block_.b, plan_.b, first_ + done, column), plan_.b,
                lesser(slice, depth_ - done), lesser(width, block_.columns - column)});
      }
    }
  }

  // How often the tiles of so many rows prefetch, in this stretch.
  int64_t turns_of(int64_t rows) const {
    return ceil_div(rows, kTileRows) * ceil_div(block_.columns, kTileVectors * kLanes<W>) *
           ceil_div(tile_.steps, kStepsPerPrefetch<Unit>);
  }

  void multiply_group(int64_t row, int64_t rows) {
    const std::byte* a = element_at(block_.a, plan_.a, row, first_);
    tile_.a_stride = plan_.a.row_stride;
    if (layout_.a_bytes > 0) {
      pack_a(as<Unit>(packed_a_), layout_.a_stride / sizeof(Unit), {a, plan_.a, rows, depth_});
      a = packed_a_;
      tile_.a_stride = layout_.a_stride;
    }
    for (int64_t column = 0, width; column < block_.columns; column += width) {
      const int64_t left = block_.columns - column;
      int64_t vectors;
      if (layout_.b_bytes > 0) {
        vectors = next_panel(ceil_div(left, kLanes<W>));
        tile_.b = packed_b_ + column * tile_.steps * sizeof(Unit);
        tile_.b_stride = vectors * kVectorBytes;
      } else {
        vectors = next_panel(left / kLanes<W>);
        tile_.b = element_at(block_.b, plan_.b, first_, column);
        tile_.b_stride = plan_.b.row_stride;
      }
      width = vectors == 0 ? left : lesser(left, vectors * kLanes<W>);
      multiply_panel(a, row, rows, column, width, vectors);
    }
  }

  void multiply_panel(const std::byte* a, int64_t first_row, int64_t rows, int64_t column,
                      int64_t width, int64_t vectors) {
    const bool is_last = first_ + depth_ == plan_.k;
    const bool writes_out = is_last && block_.c == nullptr && has_rows_of_sums(plan_.out) &&
                            width >= vectors * kLanes<W>;
    alignas(kVectorBytes) std::byte complete[kGroupRows * kPanelBytes];
    tile_.lanes = static_cast<int>(width);
    tile_.scale = writes_out ? static_cast<W>(block_.alpha) : 1;
    tile_.earlier_stride = layout_.sums_stride;
    tile_.to_stride = writes_out ? plan_.out.row_stride
                      : is_last  ? kPanelBytes
                                 : layout_.sums_stride;
    for (int64_t done = 0; done < rows; done += kTileRows) {
      const int64_t row = first_row + done, height = lesser(kTileRows, rows - done);
      std::byte* const out = element_at(block_.out, plan_.out, row, column);
      std::byte* const sums =
          layout_.sums_bytes > 0 ? sums_ + row * layout_.sums_stride + column * sizeof(W) : nullptr;
      tile_.a = a + done * tile_.a_stride;
      tile_.earlier = first_ > 0 ? sums : nullptr;
      tile_.to = writes_out ? out : is_last ? complete + done * kPanelBytes : sums;
      tile_.prefetches = prefetches_ && (kPrefetchesA || ahead_.runs_left > 0) ? &ahead_ : nullptr;
      if (prefetches_) {
        if (sums != nullptr) prefetch_rows(sums, layout_.sums_stride, height, width * sizeof(W));
        if (is_last && has_dense_rows(plan_.out)) {
          prefetch_rows(out, plan_.out.row_stride, height, width * size_of(plan_.out.dtype));
        }
      }
      tile_kernel<Math>(height, vectors)(tile_);
    }
    if (is_last && !writes_out) {
      finish(plan_, block_,
             Sums<W>{as<W>(complete), kPanelBytes / sizeof(W), first_row, column, rows, width});
    }
  }

  static void prefetch_rows(const std::byte* first, int64_t stride, int64_t rows, int64_t bytes) {
    for (int64_t row = 0; row < rows; ++row) {
      const uintptr_t start = address_of(first) + row * stride;
      for (uintptr_t line = start & -kCacheLineBytes; line < start + bytes;
           line += kCacheLineBytes) {
        prefetch_to_l2(line);
      }
    }
  }

  const ProductPlan& plan_;
  const Block& block_;
  const Layout<Math> layout_;
  std::byte* const packed_b_;
  std::byte* const packed_a_;
  std::byte* const sums_;
  const bool prefetches_;
  int64_t first_, depth_;  // the current stretch of k
  Tile<W> tile_;
  Prefetches ahead_;
};

template <class Math>
void multiply(const ProductPlan& plan, const Block& block, std::byte* scratch) {
  BlockProduct<Math>(plan, block, scratch).run();
}

template <class Math>
void prepare_as(ProductPlan& plan) {
  using W = typename Math::Sum;
  constexpr int64_t kPanelColumns = kTileVectors * kLanes<W>;
  // With few rows, packing takes much of the time, and wide blocks read the rows of `b` faster.
  const bool is_shallow = !kIsAvx512 && plan.m <= 64 && has_dense_rows(plan.b);
  const int64_t most_depth = (is_shallow ? kMostSteps / 4 : kMostSteps) * Math::kTerms;
  const bool is_one_stretch = plan.k <= most_depth;
  plan.kernel = multiply<Math>;
  plan.depth =
      is_one_stretch ? plan.k : round_up(ceil_div(plan.k, ceil_div(plan.k, most_depth)), 32);
  plan.most_rows = is_one_stretch ? plan.m : lesser(plan.m, kMostRowsWithSums);
  if (plan.descriptor->packing == Packing::kA) {
    plan.least_shared_columns = plan.m >= plan.n ? INT32_MAX : kPanelColumns;
  } else if (streams_a(plan)) {
    plan.least_shared_columns = INT32_MAX;
  } else {
    const int64_t panels = kPackedBBytes / (ceil_div(plan.depth, Math::kTerms) * kPanelBytes);
    plan.most_columns = lesser(plan.n, greater(1, panels) * kPanelColumns);
    plan.least_shared_columns = kPanelColumns;
  }
  const Layout<Math> layout(plan);
  plan.scratch_bytes = layout.b_bytes + layout.a_bytes + layout.sums_bytes;
}

void prepare(ProductPlan& plan) {
  plan.out.dtype == DType::kFloat64 ? prepare_as<Fused<double>>(plan)
                                    : prepare_as<Fused<float>>(plan);
}

}  // namespace

bool reads_b_in_place(const ProductPlan& plan) {
  const int64_t row_bytes = greater(magnitude(plan.b.row_stride), plan.n * sum_size(plan));
  return has_rows_of_sums(plan.b) &&
         (row_bytes <= kPanelBytes || (plan.k <= kInPlaceBBytes && row_bytes <= kInPlaceBBytes &&
                                       plan.k * row_bytes <= kInPlaceBBytes));
}

// Their narrowest tile is one vector wide.
constinit const KernelDescriptor kTiles = {.name = HOTOPS_KERNEL_NAME("tiles"),
                                           .tile = {kTileRows, kLanes<float>},
                                           .packing = Packing::kAAndB,
                                           .suits = [](const ProductPlan&) { return true; },
                                           .prepare = prepare};

constinit const KernelDescriptor kTilesInPlace = {.name = HOTOPS_KERNEL_NAME("tiles_in_place"),
                                                  .tile = {kTileRows, kLanes<float>},
                                                  .packing = Packing::kA,
                                                  .suits = reads_b_in_place,
                                                  .prepare = prepare};

#if HOTOPS_HAS_PAIRED
constinit const KernelDescriptor kTilesInPairs = {.name = "tiles_avx512bf16",
                                                  .features = feature::kAvx512Bf16,
                                                  .tile = {kTileRows, kLanes<float>},
                                                  .packing = Packing::kAAndB,
                                                  .suits = multiplies_bfloat16,
                                                  .prepare = prepare_as<Paired>};
#endif

}  // namespace hotops::cpu::HOTOPS_ISA
