#pragma once

#include <span>

#include "core/shape.h"

namespace hotops {

// The fewest axes that step through a shape in several tensors at once, the fastest first. A shape
// of one element has none.
struct MergedAxes {
  Shape lengths;
  Shape sources;  // the axis of the shape whose strides each one has
};

// Positions come in row-major order, or as they lie in the first tensor.
MergedAxes merge_axes(const Shape& shape, std::span<const Shape> strides, bool in_memory_order);

}  // namespace hotops
