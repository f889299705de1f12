// Products with blocks as the caller has them. One row is multiplied straight from the blocks. More
// rows share stretches of panels, which are expanded into the first-level cache.

#include "backends/cpu/quantized/product.h"
#include "backends/cpu/quantized/stretches.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

void copy_bytes(const Plan& plan, const std::byte* from, int64_t bytes, std::byte* to) {
  const int64_t step = plan.b.row_stride;
  if (step == 1) {
    __builtin_memcpy(to, from, bytes);
  } else {
    for (int64_t i = 0; i < bytes; ++i) to[i] = from[i * step];
  }
}

// The inner loops take `wanted` columns of dense bytes. Fewer, or strided ones, are copied.
Columns dense_columns(const Plan& plan, const std::byte* first, int64_t bytes, int64_t count,
                      int64_t wanted, std::byte* spare) {
  if (count == wanted && plan.b.row_stride == 1) return {first, plan.b.column_stride};
  for (int64_t column = 0; column < count; ++column) {
    copy_bytes(plan, first + column * plan.b.column_stride, bytes, spare + column * bytes);
  }
  __builtin_memset(spare + count * bytes, 0, (wanted - count) * bytes);
  return {spare, bytes};
}

void read_column(const Plan& plan, const Task& task, int64_t column, std::byte* to) {
  copy_bytes(plan, element_at(task.panels, plan.b, 0, column), packed::row_bytes_of(plan.form), to);
}

void multiply_one_row(const Plan& plan, const Task& task, std::byte* scratch) {
  const int64_t blocks = plan.k / block_length(plan.form.format);
  const int64_t most = plan.b.row_stride == 1 ? task.columns : kColumns;
  for (int64_t first = 0, count = 0; first < task.columns; first += count) {
    count = lesser(most, task.columns - first);
    if (count > kColumns) count -= count % kColumns;
    const int64_t vectors = ceil_div(count, kColumns);
    const Columns columns =
        dense_columns(plan, element_at(task.panels, plan.b, 0, first),
                      packed::row_bytes_of(plan.form), count, vectors * kColumns, scratch);
    kernels_of(plan).multiply_row(as<float>(task.sums) + first, task.prepared, columns, blocks,
                                  vectors);
  }
}

void multiply_rows(const Plan& plan, const Task& task, std::byte* scratch) {
  const QuantizedKernels& kernels = kernels_of(plan);
  const int64_t in_block = block_length(plan.form.format) / kPieceLength;
  const int64_t bytes = block_bytes(plan.form.format);
  const int64_t tiles = ceil_div(task.rows, kTileRows);
  const int64_t panels_ahead = goes_across(task) ? ceil_div(task.columns, kPanelColumns) : 1;
  // Of each piece of a later panel, the tiles prefetch a share that is like their share of the
  // time.
  const int64_t piece_bytes = kPanelColumns * bytes / in_block;
  const int64_t lines = round_up(ceil_div(piece_bytes, kCacheLineBytes), kPanelVectors);
  const int64_t by_tiles =
      lesser(piece_bytes * tiles / (tiles + 1), tiles * kernels.tiles.prefetches * kCacheLineBytes);
  const int64_t step = (piece_bytes - by_tiles) / lines;
  for_each_stretch(plan, task, plan.depth, [&](const Stretch& stretch, const Stretch&) {
    const int64_t first = stretch.panel * kPanelColumns, blocks = stretch.pieces / in_block;
    const Columns columns = dense_columns(
        plan, element_at(task.panels, plan.b, stretch.first / in_block * bytes, first),
        blocks * bytes, lesser(kPanelColumns, task.columns - first), kPanelColumns,
        scratch + kExpandedBytes);
    const uintptr_t ahead = address_of(task.panels) +
                            (stretch.panel + panels_ahead) * plan.panel_bytes +
                            stretch.first * piece_bytes;
    const int64_t fetched = stretch.pieces * lines * step;
    kernels.expand(scratch, columns, blocks, ahead, step);
    multiply_tiles(plan, task, stretch, kernels.tiles, scratch,
                   {ahead + fetched, stretch.pieces * piece_bytes - fetched});
  });
}

void multiply(const Plan& plan, const Task& task, std::byte* scratch) {
  (task.rows == 1 ? multiply_one_row : multiply_rows)(plan, task, scratch);
  add_infinities(plan, task, kernels_of(plan).rounding, kTileRows, read_column, scratch);
}

void prepare(Plan& plan) {
  prepare_stretches(plan);
  plan.multiply = multiply;
  plan.scratch_bytes =
      greater(plan.scratch_bytes, kExpandedBytes + kPanelColumns * packed::row_bytes_of(plan.form));
}

constexpr packed::KernelDescriptor kFused = {.name = HOTOPS_KERNEL_NAME("fused_bytes"),
                                             .features = kFusedDotFeature,
                                             .tile = {kTileRows, kPanelColumns},
                                             .packing = nullptr,
                                             .prepare = prepare};

constexpr packed::KernelDescriptor kPlain = {.name = HOTOPS_KERNEL_NAME("bytes"),
                                             .tile = {kTileRows, kPanelColumns},
                                             .packing = nullptr,
                                             .prepare = prepare};

constexpr const packed::KernelDescriptor* kKernels[] = {&kFused, &kPlain};

}  // namespace

packed::KernelList unpacked_block_kernels() { return kKernels + (kFusedDotFeature == 0); }

}  // namespace hotops::cpu::HOTOPS_ISA
