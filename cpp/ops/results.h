#pragma once

// What the `results` of a schema are computed with, once the operator's checks have passed.

#include "ops/block_checks.h"
#include "ops/checks.h"
#include "ops/convolution_geometry.h"

namespace hotops::ops {

// Describes an output that was left out, or checks one that was given.
void produce(Operand& out, DType dtype, const Shape& shape);
// The same, for an output of either index dtype.
void produce_indices(Operand& out, DType default_dtype, const Shape& shape, int64_t limit);

inline bool is_given(const auto& value) { return static_cast<bool>(value); }
inline bool is_given(DType dtype) { return dtype != DType::kNone; }

// As Python slices.
Shape slice(const Shape& shape, int begin, int end);

void append(Shape& shape, const Shape& more);
// Of lengths and shapes, one after another.
Shape shape_of(const auto&... parts) {
  Shape shape;
  (append(shape, Shape{parts}), ...);
  return shape;
}

// The shape that tensors broadcast to, leaving aside the last `core_rank` axes of each. Throws if
// there is none.
Shape broadcast(const Operand& a, const Operand& b, int core_rank = 0);
Shape broadcast(const Operand& a, const Operand& b, const Operand& c, int core_rank);

// Of tensors joined along an axis, where one of shape (0,) is skipped. Throws unless they fit.
Shape joined(std::span<const Operand> tensors, int64_t dim);

// Half of the last axis. Throws unless that is even.
int64_t half_length(const Operand& input);

// The columns that a product with `weight` has after `activation`. Throws unless a gate has pairs.
int64_t activated_length(const Operand& weight, std::string_view activation);

// The most places that the choices can take, once each expert's are padded to whole blocks.
int64_t padded_choices(const Operand& choices, int64_t experts, int64_t block_size);

// Without the named axes, or with 1 in their place. To name none is to name all.
Shape reduced(const Operand& input, const Shape& dim, bool keepdim);
Shape reduced(const Operand& input, std::optional<int64_t> dim, bool keepdim);

// With another length on one axis, if it has any.
Shape resized(const Operand& input, int64_t dim, int64_t length);

}  // namespace hotops::ops
