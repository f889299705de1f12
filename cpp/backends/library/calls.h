#pragma once

#include <vector>

#include "backends/library/composer.h"

namespace hotops::library {

// Adds a call, with the fewest copies that bring it to a form which the vendor takes. A tensor may
// be made dense, and a 16-bit float widened. Results may share memory with inputs.
void call(Primitive primitive, std::vector<Value> results, const std::vector<Value>& inputs,
          const Scalars& scalars = {});

// Whether `call` would need neither a refusal nor wider floats.
bool takes_dense(Primitive primitive, std::vector<Value> values);
// Whether the vendor takes an elementwise primitive of two inputs, all of one dtype.
bool takes_uniform(Primitive primitive, DType dtype);
// A dense tensor of the same dtype, only to ask about.
inline Value like(const Value& x, const Shape& shape) {
  return {nullptr, x.dtype, shape, dense_strides(shape)};
}

// An elementwise primitive, on inputs that broadcast to `out`.
void map_into(const Value& out, Primitive primitive, const std::vector<Value>& inputs,
              const Scalars& scalars = {});
// The same into a new value, which is broadcast where all of the inputs are.
Value map(DType dtype, Primitive primitive, const std::vector<Value>& inputs,
          const Scalars& scalars = {});

// A primitive that works along rows, each being the last `row_rank` axes of `out` and `x`.
void along_rows(const Value& out, Primitive primitive, const Value& x,
                const std::vector<Value>& more = {}, const Scalars& scalars = {}, int row_rank = 1);

}  // namespace hotops::library
