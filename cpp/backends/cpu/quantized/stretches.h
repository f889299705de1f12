#pragma once

// What products with blocks share, packed or not: rounded rows in groups, and the walk over a task
// in stretches of k that fit the first-level cache.

#include "backends/cpu/packed/plan.h"
#include "backends/cpu/quantized/kernels.h"

namespace hotops::cpu::HOTOPS_ISA {

using packed::Plan, packed::Task;

// A thread's scratch starts with an expanded stretch.
constexpr int64_t kExpandedBytes = 20 << 10;

HOTOPS_INLINE bool is_fused(const Plan& plan) {
  return (plan.descriptor->features & kFusedDotFeature) != 0;
}
HOTOPS_INLINE const QuantizedKernels& kernels_of(const Plan& plan) {
  return quantized_kernels(plan.form.format, is_fused(plan));
}

// Fills in the kernel's part of the plan, but for `multiply`. `depth` counts pieces.
void prepare_stretches(Plan& plan);

// A group has the first piece of each of its rows, then the second, and last their RowEnds.
void round_group(const Plan& plan, const Rounding& rounding, const std::byte* a, int64_t rows,
                 std::byte* group, std::byte* scratch);

// Some pieces of one of a task's panels.
struct Stretch {
  int64_t panel, first, pieces;
};

// Few rows stay in the cache, so the weight is read in order. Of many, only a stretch does, so it
// meets all of the task's panels before the next.
HOTOPS_INLINE bool goes_across(const Task& task) { return task.rows > 16; }

// Calls `visit(stretch, next)`. The last `next` is of the panel that follows the task's.
template <class Visit>
HOTOPS_INLINE void for_each_stretch(const Plan& plan, const Task& task, int64_t depth,
                                    Visit visit) {
  const int64_t panels = ceil_div(task.columns, kPanelColumns), pieces = plan.k / kPieceLength;
  const int64_t width = goes_across(task) ? panels : 1;
  int64_t left = 0;  // the first of the panels that take turns
  for (Stretch stretch{0, 0, lesser(depth, pieces)}; stretch.panel < panels;) {
    Stretch next = stretch;
    if (++next.panel == left + width) {
      next.first += depth;
      if (next.first >= pieces) next.first = 0, left += width;
      next.panel = left;
      next.pieces = lesser(depth, pieces - next.first);
    }
    visit(stretch, next);
    stretch = next;
  }
}

// Memory that should arrive while something else is computed.
struct Lookahead {
  uintptr_t first;
  int64_t bytes;
};

// Takes all of the task's rows through a stretch, which `tiles` read from `columns`.
void multiply_tiles(const Plan& plan, const Task& task, const Stretch& stretch,
                    const TileKernels& tiles, const std::byte* columns, Lookahead ahead);

// Writes a column of the task as its source's dense bytes.
using ColumnReader = void (*)(const Plan&, const Task&, int64_t column, std::byte* to);

// Infinities were left out of the integer sums.
void add_infinities(const Plan& plan, const Task& task, const Rounding& rounding, int group_rows,
                    ColumnReader read_column, std::byte* scratch);

}  // namespace hotops::cpu::HOTOPS_ISA
