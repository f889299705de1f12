#include "core/merged_axes.h"

#include <algorithm>

namespace hotops {

MergedAxes merge_axes(const Shape& shape, std::span<const Shape> strides, bool in_memory_order) {
  Shape order;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const auto is_slower = [&](int other) {
      return in_memory_order && magnitude(strides[0][other]) > magnitude(strides[0][axis]);
    };
    if (shape[axis] == 1) continue;
    order.insert(std::ranges::find_if(order, is_slower) - order.begin(), axis);
  }
  MergedAxes merged;
  for (int axis : order) {
    const auto follows_on = [&](const Shape& tensor) {
      return tensor[axis] == tensor[merged.sources[-1]] * merged.lengths[-1];
    };
    if (merged.lengths.rank() > 0 && std::ranges::all_of(strides, follows_on)) {
      merged.lengths[-1] *= shape[axis];
    } else {
      merged.lengths.push_back(shape[axis]);
      merged.sources.push_back(axis);
    }
  }
  return merged;
}

}  // namespace hotops
