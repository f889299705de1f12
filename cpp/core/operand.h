#pragma once

#include "core/failure.h"
#include "core/layout.h"
#include "core/shape.h"

namespace hotops {

// The bytes that a tensor spans, relative to its first element.
struct Extent {
  int64_t begin;
  int64_t end;
};

// A tensor as checks and planners see it: a valid layout with a name, and no address.
struct Operand {
  // Throws unless every element can be addressed.
  Operand(ArgumentName name, const Layout& layout);

  explicit operator bool() const { return dtype != DType::kNone; }
  int rank() const { return shape.rank(); }
  bool is_packed() const { return packing != PackedAs::kNothing; }
  bool empty() const { return extent.begin == extent.end; }

  Layout layout() const;

  // Turns an absent output into the row-major tensor that will be allocated for it.
  void describe_new(DType new_dtype, const Shape& new_shape);

  ArgumentName name;
  DType dtype;
  uint8_t alignment;  // see alignment_class
  PackedAs packing;   // a packed weight has its source's dtype and shape, and row-major strides
  Device device;
  Shape shape;
  Shape strides;  // 0 on an axis of length 1, and throughout an empty tensor
  Extent extent{};

 private:
  void measure();
};

// The byte strides of a tensor's axes, without its last `dropped`, right-aligned to `rank` axes.
Shape byte_strides(const Operand& tensor, int rank, int dropped = 0);

// With only one slice of each broadcast axis.
Operand without_repeats(Operand tensor);

}  // namespace hotops
