#include "backends/library/value.h"

#include <algorithm>
#include <vector>

#include "core/merged_axes.h"

namespace hotops::library {

Shape dense_strides(const Shape& shape) {
  Shape strides = row_major_strides(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return strides;
}

Shape broadcast_shape(const Shape& first, const Shape& second) {
  if (first.rank() < second.rank()) return broadcast_shape(second, first);
  Shape shape = first;
  for (int axis = -second.rank(); axis < 0; ++axis) {
    if (shape[axis] == 1) shape[axis] = second[axis];
  }
  return shape;
}

bool Value::empty() const { return std::ranges::find(shape, 0) != shape.end(); }

bool Value::is_dense() const { return strides == dense_strides(shape); }

Value Value::unsqueezed(int place) const {
  if (place < 0) place += rank() + 1;
  Value view = *this;
  view.shape.insert(place, 1);
  view.strides.insert(place, 0);
  return view;
}

Value Value::swapped(int first, int second) const {
  Value view = *this;
  std::swap(view.shape[first], view.shape[second]);
  std::swap(view.strides[first], view.strides[second]);
  return view;
}

Value Value::permuted(const Shape& order) const {
  Value view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

Value Value::sliced(int axis, int64_t begin, int64_t length, int64_t step) const {
  Value view = *this;
  view.offset += begin * strides[axis] * size_of(dtype);
  view.shape[axis] = length;
  view.strides[axis] = length == 1 ? 0 : strides[axis] * step;
  return view;
}

Value Value::at(int axis, int64_t index) const {
  if (axis < 0) axis += rank();
  Value view = sliced(axis, index, 1);
  view.shape = shape.without(axis);
  view.strides = strides.without(axis);
  return view;
}

Value Value::broadcast(const Shape& to) const {
  Value view = *this;
  while (view.rank() < to.rank()) view = view.unsqueezed(0);
  view.shape = to;
  return view;
}

Value Value::without_repeats() const {
  Value view = *this;
  if (empty()) return view;
  for (int axis = 0; axis < rank(); ++axis) {
    if (strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

Value Value::part(DType piece, int index) const {
  Value view = *this;
  view.dtype = piece;
  view.offset += index * size_of(piece);
  for (int axis = 0; axis < rank(); ++axis) view.strides[axis] *= size_of(dtype) / size_of(piece);
  return view;
}

std::optional<Value> Value::viewed(const Shape& to) const {
  Value view = *this;
  view.shape = to;
  view.strides = dense_strides(to);
  if (empty()) return view;
  // Each new axis takes its length from a run of old axes that follow on from each other.
  int own = rank();
  int64_t run = 1, stride = 0;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    while (run % to[axis] != 0) {
      if (shape[--own] == 1) continue;
      if (run == 1) stride = strides[own];
      if (strides[own] != stride * run) return std::nullopt;
      run *= shape[own];
    }
    view.strides[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return view;
}

void simplify_axes(std::span<Value> values) {
  const Value lead = values[0];
  for (int axis = 0; axis < lead.rank(); ++axis) {
    if (lead.strides[axis] >= 0) continue;
    for (Value& value : values) {
      value = value.sliced(axis, lead.shape[axis] - 1, lead.shape[axis], -1);
    }
  }
  std::vector<Shape> strides;
  for (const Value& value : values) strides.push_back(value.strides);
  const auto [lengths, sources] = merge_axes(lead.shape, strides, true);
  for (Value& value : values) {
    const Shape given = value.strides;
    value.shape = value.strides = {};
    for (int axis = lengths.rank() - 1; axis >= 0; --axis) {
      value.shape.push_back(lengths[axis]);
      value.strides.push_back(given[sources[axis]]);
    }
    if (lengths.rank() == 0) value = value.unsqueezed(0);
  }
}

}  // namespace hotops::library
