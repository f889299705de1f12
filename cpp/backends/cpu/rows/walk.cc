#include "backends/cpu/rows/walk.h"

#include <algorithm>

#include "core/merged_axes.h"

namespace hotops::cpu {

Walk::Walk(const Shape& shape, std::span<const Shape> strides, bool in_memory_order)
    : steps_(shape.count()) {
  const auto [lengths, sources] = merge_axes(shape, strides, in_memory_order);
  rank_ = lengths.rank();
  for (int axis = 0; axis < rank_; ++axis) {
    axes_[axis] = {lengths[axis], {}};
    for (size_t i = 0; i < strides.size(); ++i) axes_[axis].strides[i] = strides[i][sources[axis]];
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
