// Products with packed blocks. Tiles take a few rows straight through the panels. For many rows, a
// stretch of a panel is first expanded into the first-level cache, as if it were not packed.

#include "backends/cpu/packed/block_amx.h"
#include "backends/cpu/packed/block_panels.h"
#include "backends/cpu/packed/block_tiles.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

using packed::KernelDescriptor;

// How far a single tile prefetches, in one stream and in each of several.
constexpr int64_t kPrefetchBytes = 4096, kStreamPrefetchBytes = 1024;
// The pieces of a stretch that is not expanded. Any block's divide it.
constexpr int64_t kDirectDepth = kPanelColumns <= 16 ? 32 : 16;

// The task's packed stretches.
class Panels {
 public:
  HOTOPS_INLINE Panels(const Plan& plan, const Task& task)
      : first_(task.panels),
        panel_bytes_(plan.panel_bytes),
        piece_bytes_(plan.panel_bytes / (plan.k / kPieceLength)) {}

  HOTOPS_INLINE const std::byte* at(const Stretch& stretch) const {
    return first_ + offset_of(stretch);
  }
  // It may lie past the weight.
  HOTOPS_INLINE Lookahead lookahead(const Stretch& stretch, int64_t further = 0) const {
    return {address_of(first_) + offset_of(stretch) + further, stretch.pieces * piece_bytes_};
  }

 private:
  HOTOPS_INLINE int64_t offset_of(const Stretch& stretch) const {
    return stretch.panel * panel_bytes_ + stretch.first * piece_bytes_;
  }

  const std::byte* first_;
  int64_t panel_bytes_, piece_bytes_;
};

void read_column(const Plan& plan, const Task& task, int64_t column, std::byte* row) {
  plan.descriptor->packing->unpack_row(plan.form,
                                       task.panels + column / kPanelColumns * plan.panel_bytes,
                                       column % kPanelColumns, row);
}

void multiply_in_streams(const Plan& plan, const Task& task, const TileKernels& tiles) {
  constexpr int64_t kPanelSumBytes = kPanelColumns * sizeof(float);
  const int64_t panels = ceil_div(task.columns, kPanelColumns);
  packed::for_each_set_of_streams(panels, [&](int64_t first, int streams, int64_t apart) {
    const std::byte* const columns = task.panels + first * plan.panel_bytes;
    const int64_t pieces = plan.k / kPieceLength;
    tiles.of_height[task.rows - 1]({.rows = task.prepared,
                                    .columns = columns,
                                    .pieces = pieces,
                                    .sums = task.sums + first * kPanelSumBytes,
                                    .sums_stride = task.sums_stride,
                                    .is_first = true,
                                    .ahead = address_of(columns) + kStreamPrefetchBytes,
                                    .step = ceil_div(plan.panel_bytes, pieces * tiles.prefetches),
                                    .prefetches_once = false,
                                    .streams = streams,
                                    .stream_stride = apart * plan.panel_bytes,
                                    .stream_sums_stride = apart * kPanelSumBytes});
  });
}

void multiply(const Plan& plan, const Task& task, std::byte* scratch) {
  if (task.rows <= kMostStreamedRows) {
    multiply_in_streams(plan, task, packed_loops(plan.form.format, is_fused(plan)).tiles);
    return add_infinities(plan, task, kernels_of(plan).rounding, kTileRows, read_column, scratch);
  }
  for (int64_t line = 0; line < kPrefetchBytes; line += kCacheLineBytes) {
    prefetch_to_l1(address_of(task.panels) + line);
  }
  const QuantizedKernels& kernels = kernels_of(plan);
  const PackedLoops& loops = packed_loops(plan.form.format, is_fused(plan));
  const Panels panels(plan, task);
  const bool is_one_tile = task.rows <= kTileRows, expands = task.rows > loops.most_direct_rows;
  const int64_t depth = is_one_tile ? plan.k / kPieceLength : expands ? plan.depth : kDirectDepth;
  for_each_stretch(plan, task, depth, [&](const Stretch& stretch, const Stretch& next) {
    if (expands) loops.expand(scratch, panels.at(stretch), stretch.pieces);
    multiply_tiles(
        plan, task, stretch, expands ? kernels.tiles : loops.tiles,
        expands ? scratch : panels.at(stretch),
        is_one_tile ? panels.lookahead(stretch, kPrefetchBytes) : panels.lookahead(next));
  });
  add_infinities(plan, task, kernels.rounding, kTileRows, read_column, scratch);
}

void prepare(Plan& plan) {
  prepare_stretches(plan);
  plan.multiply = multiply;
  plan.most_streamed_rows = kMostStreamedRows;
}

// Whole groups are for AMX. The rows left over are for the vector tiles, in their own groups.
void round_for_amx(const Plan& plan, const std::byte* a, int64_t rows, std::byte* group,
                   std::byte* scratch) {
  if (rows == kAmxRows) return round_group(plan, kAmxRounding, a, rows, group, scratch);
  for (int64_t top = 0; top < rows; top += kTileRows) {
    round_group(plan, kernels_of(plan).rounding, element_at(a, plan.a, top, 0),
                lesser(kTileRows, rows - top), group + top * plan.prepared_row_bytes, scratch);
  }
}

template <class Tiles, class S>
void multiply_with_amx(const Plan& plan, const Task& task, std::byte* scratch) {
  if (task.rows < kAmxRows) return multiply(plan, task, scratch);
  Task whole = task, rest = task;
  rest.rows %= kAmxRows;
  whole.rows -= rest.rows;
  rest.prepared += whole.rows * plan.prepared_row_bytes;
  rest.sums += whole.rows * task.sums_stride;

  const QuantizedKernels& kernels = kernels_of(plan);
  const PackedLoops& loops = packed_loops(plan.form.format, is_fused(plan));
  const Panels panels(plan, task);
  AmxStretches<Tiles, S> amx(plan, kernels);
  for_each_stretch(plan, task, plan.depth, [&](const Stretch& stretch, const Stretch& next) {
    loops.expand(scratch, panels.at(stretch), stretch.pieces);
    if (rest.rows > 0) {
      multiply_tiles(plan, rest, stretch, kernels.tiles, scratch, {address_of(scratch), 0});
    }
    amx.multiply(whole, stretch, scratch, panels.lookahead(next));
  });
  add_infinities(plan, whole, kAmxRounding, kAmxRows, read_column, scratch);
  add_infinities(plan, rest, kernels.rounding, kTileRows, read_column, scratch);
}

bool suits_amx(const Plan& plan) { return plan.m >= kAmxRows && !has_floats(plan.form.format); }

template <class Tiles>
void prepare_for_amx(Plan& plan) {
  prepare(plan);
  plan.prepare_rows = round_for_amx;
  plan.multiply = visit_format(plan.form.format, [](auto tag) {
    return &multiply_with_amx<Tiles, ScalesOf<decltype(tag)::value>>;
  });
  plan.most_rows = 8 * kAmxRows;
}

template <bool kIsFused>
constexpr KernelDescriptor kWithVectors = {
    .name =
        kIsFused ? HOTOPS_KERNEL_NAME("packed_fused_bytes") : HOTOPS_KERNEL_NAME("packed_bytes"),
    .features = kIsFused ? kFusedDotFeature : 0,
    .tile = {kTileRows, kPanelColumns},
    .packing = kIsFused ? &kFusedBlockPacking : &kPlainBlockPacking,
    .prepare = prepare};

template <class Tiles, bool kIsFused>
constexpr KernelDescriptor kWithAmx = {.name = HOTOPS_AMX_KERNEL_NAME("packed_bytes", Tiles),
                                       .features = kWithVectors<kIsFused>.features |
                                                   feature::kAmxInt8 |
                                                   (Tiles::kIsStandIn ? feature::kAmxStandIn : 0),
                                       .tile = {kAmxRows, kPanelColumns},
                                       .packing = kWithVectors<kIsFused>.packing,
                                       .suits = suits_amx,
                                       .prepare = prepare_for_amx<Tiles>};

constexpr const KernelDescriptor* kKernels[] = {&kWithAmx<AmxStandIn, true>,
#if HOTOPS_VECTOR_BYTES == 64
                                                &kWithAmx<Amx, true>,
#endif
                                                &kWithVectors<true>, &kWithAmx<AmxStandIn, false>,
                                                &kWithVectors<false>};

}  // namespace

// Where there is no fused dot product, the list starts after the kernels that need it.
packed::KernelList packed_block_kernels() { return kKernels + (kFusedDotFeature == 0 ? 2 : 0); }

}  // namespace hotops::cpu::HOTOPS_ISA
