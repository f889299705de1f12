#include "backends/cpu/rows/walk.h"

#include <algorithm>

namespace hotops::cpu {

Walk::Walk(const Shape& shape, std::span<const Shape> strides, bool in_memory_order)
    : steps_(shape.count()) {
  int count = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    Axis next{shape[axis], {}};
    for (size_t i = 0; i < strides.size(); ++i) next.strides[i] = strides[i][axis];
    int place = count++;
    for (; in_memory_order && place > 0 &&
           magnitude(axes_[place - 1].strides[0]) > magnitude(next.strides[0]);
         --place) {
      axes_[place] = axes_[place - 1];
    }
    axes_[place] = next;
  }
  for (const Axis& axis : std::span(axes_, count)) {
    Offsets past_inner{};
    if (rank_ > 0) advance(past_inner, axes_[rank_ - 1], axes_[rank_ - 1].length);
    if (rank_ > 0 && past_inner == axis.strides) {
      axes_[rank_ - 1].length *= axis.length;
    } else {
      axes_[rank_++] = axis;
    }
  }
}

Walk Walk::over_positions(const Shape& shape, std::span<const Shape> strides) {
  return {shape, strides, false};
}

Walk Walk::over_runs(const Shape& shape, std::span<const Shape> strides, int64_t longest) {
  Walk walk(shape, strides, true);
  if (walk.rank_ == 0 || walk.steps_ == 0) return walk;
  walk.run_ = walk.axes_[0];
  walk.longest_run_ = lesser(walk.run_.length, longest);
  const int64_t pieces = ceil_div(walk.run_.length, longest);
  walk.steps_ = walk.steps_ / walk.run_.length * pieces;
  if (pieces == 1) {
    std::shift_left(walk.axes_, walk.axes_ + walk.rank_--, 1);
  } else {
    walk.axes_[0] = {pieces, {}};
    advance(walk.axes_[0].strides, walk.run_, longest);
  }
  return walk;
}

}  // namespace hotops::cpu
