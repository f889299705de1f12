#pragma once

#include <utility>

#include "core/operand.h"

namespace hotops::ops {

// Other ways to see an operand, for planning. They keep its first element, and its `extent`.

// With a new axis of length 1 at `place`.
inline Operand unsqueezed(const Operand& tensor, int place) {
  Operand view = tensor;
  view.shape.insert(place, 1);
  view.strides.insert(place, 0);
  return view;
}

inline Operand with_last_two_swapped(Operand tensor) {
  std::swap(tensor.shape[-1], tensor.shape[-2]);
  std::swap(tensor.strides[-1], tensor.strides[-2]);
  return tensor;
}

// A 0-d tensor gets an axis.
inline Operand with_axis_last(const Operand& tensor, int axis) {
  if (tensor.rank() == 0) return unsqueezed(tensor, 0);
  Operand view = tensor;
  view.shape = tensor.shape.without(axis);
  view.strides = tensor.strides.without(axis);
  view.shape.push_back(tensor.shape[axis]);
  view.strides.push_back(tensor.strides[axis]);
  return view;
}

// The stride of a broadcast tensor along an axis that is counted from the end.
inline int64_t stride_from_end(const Operand& tensor, int axis) {
  return axis >= -tensor.rank() ? tensor.strides[axis] : 0;
}

}  // namespace hotops::ops
