#pragma once

#include <optional>
#include <span>

#include "core/dtype.h"
#include "core/shape.h"

namespace hotops::library {

class Composer;

// A tensor of a program that is being composed: one of the call's, a temporary, or a view of
// either. Strides count elements and may be negative or 0. Making a view costs no step.
struct Value {
  explicit operator bool() const { return dtype != DType::kNone; }
  bool operator==(const Value&) const = default;
  int rank() const { return shape.rank(); }
  int64_t count() const { return shape.count(); }
  bool empty() const;
  bool is_dense() const;

  // With a new axis of length 1. -1 puts it last.
  Value unsqueezed(int place) const;
  Value swapped(int first, int second) const;
  Value permuted(const Shape& order) const;
  Value sliced(int axis, int64_t begin, int64_t length, int64_t step = 1) const;
  // Without the axis.
  Value at(int axis, int64_t index) const;
  Value broadcast(const Shape& to) const;
  // With only one slice of each broadcast axis.
  Value without_repeats() const;
  // A piece of every element, counted from its low end.
  Value part(DType piece, int index = 0) const;
  // None if its strides do not allow the shape.
  std::optional<Value> viewed(const Shape& to) const;

  Composer* composer = nullptr;
  DType dtype = DType::kNone;
  Shape shape = {};
  Shape strides = {};  // 0 on an axis of length 1
  int memory = 0;
  int64_t offset = 0;  // in bytes
};

// Row-major, with 0 on the axes of length 1.
Shape dense_strides(const Shape& shape);

// Lengths of 1 give way, and the shorter shape is padded in front.
Shape broadcast_shape(const Shape& first, const Shape& second);

// Gives values of one shape the fewest axes, at least one, that pair their elements as before. The
// axes follow the first value's memory, in ascending order.
void simplify_axes(std::span<Value> values);

}  // namespace hotops::library
