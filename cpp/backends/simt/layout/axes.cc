#include "backends/simt/layout/axes.h"

#include <algorithm>
#include <span>

#include "core/merged_axes.h"

namespace hotops::simt {

Axes Axes::row_major(const Shape& shape, std::initializer_list<Shape> strides) {
  return {shape, strides, false};
}

Axes Axes::in_memory_order(const Shape& shape, std::initializer_list<Shape> strides) {
  return {shape, strides, true};
}

Axes::Axes(const Shape& shape, std::initializer_list<Shape> strides, bool sorts) {
  const auto [lengths, sources] = merge_axes(shape, strides, sorts);
  rank_ = std::max(lengths.rank(), 1);
  for (int axis = 0; axis < lengths.rank(); ++axis) {
    axes_[axis].size = lengths[axis];
    int64_t* to = axes_[axis].strides.data();
    for (const Shape& tensor : strides) *to++ = tensor[sources[axis]];
  }
}

int64_t Axes::count() const {
  int64_t count = 1;
  for (const Axis& axis : std::span(axes_, rank_)) count *= axis.size;
  return count;
}

Axes Axes::without(int dropped) const {
  Axes rest = *this;
  if (rank_ == 1) {
    rest.axes_[0] = {1, {}};
  } else {
    std::shift_left(rest.axes_ + dropped, rest.axes_ + rest.rank_--, 1);
  }
  return rest;
}

Axes Axes::in_groups_of(int64_t width) const {
  Axes groups = *this;
  groups.axes_[0].size /= width;
  for (int64_t& stride : groups.axes_[0].strides) stride *= width;
  return groups.axes_[0].size == 1 ? groups.without(0) : groups;
}

int Axes::run_alignment(int tensor, int alignment) const {
  for (int axis = 1; axis < rank_; ++axis) {
    alignment = alignment_after(alignment, axes_[axis].strides[tensor]);
  }
  return 1 << std::min(alignment, kFullyAligned);
}

bool Axes::has_packs(int tensor, DType dtype, int alignment, int width) const {
  return axes_[0].strides[tensor] == size_of(dtype) &&
         run_alignment(tensor, alignment) >= std::min(width * size_of(dtype), 1 << kFullyAligned);
}

}  // namespace hotops::simt
