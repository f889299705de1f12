#include "backends/simt/layout/axes.h"

#include <algorithm>
#include <span>

namespace hotops::simt {
namespace {

bool follows_on(const Axes::Axis& outer, const Axes::Axis& inner) {
  return std::ranges::equal(outer.strides, inner.strides, [&](int64_t step, int64_t stride) {
    return step == stride * inner.size;
  });
}

}  // namespace

Axes Axes::row_major(const Shape& shape, std::initializer_list<Shape> strides) {
  return {shape, strides, false};
}

Axes Axes::in_memory_order(const Shape& shape, std::initializer_list<Shape> strides) {
  return {shape, strides, true};
}

Axes::Axes(const Shape& shape, std::initializer_list<Shape> strides, bool sorts) {
  Axis found[kMaxRank];
  int count = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    found[count] = {shape[axis], {}};
    std::ranges::transform(strides, found[count++].strides.begin(),
                           [axis](const Shape& tensor) { return tensor[axis]; });
  }
  const std::span axes(found, count);
  if (sorts) {
    std::ranges::stable_sort(axes, {}, [](const Axis& axis) { return magnitude(axis.strides[0]); });
  }
  for (const Axis& axis : axes) {
    if (rank_ > 0 && follows_on(axis, axes_[rank_ - 1])) {
      axes_[rank_ - 1].size *= axis.size;
    } else {
      axes_[rank_++] = axis;
    }
  }
  rank_ = std::max(rank_, 1);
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
