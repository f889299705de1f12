#pragma once

#include "backends/library/composer.h"

namespace hotops::library {

// Broadcasts, and converts as `cast` does.
void assign(const Value& to, const Value& from);

// Each gives `x` itself if that will do, so a result is only to be read.
Value dense(const Value& x);
// Dense, except that it stays broadcast.
inline Value compact(const Value& x) { return dense(x.without_repeats()).broadcast(x.shape); }
Value reshaped(const Value& x, const Shape& shape);
Value converted(const Value& x, DType dtype);
inline Value widened(const Value& x) { return converted(x, DType::kFloat32); }

// With `axis` and the last swapped. A value without axes gets one.
inline Value rows_along(const Value& x, int axis) {
  return x.rank() == 0 ? x.unsqueezed(0) : x.swapped(axis, -1);
}

// Has `write` fill `out` as a tensor of another shape.
template <class Write>
void write_as(const Value& out, const Shape& shape, Write write) {
  if (const auto view = out.viewed(shape)) return write(*view);
  const Value staged = out.composer->temporary(out.dtype, shape);
  write(staged);
  assign(out, *staged.viewed(out.shape));
}

// Sets every element of a float or integer tensor to a number that float32 or int32 holds.
void fill(const Value& out, Scalar number);
Value filled(Composer& composer, DType dtype, const Shape& shape, Scalar number);

// int32: 0, 1, 2...
Value arange(Composer& composer, int64_t count);

// Of a dense table [rows, n], by int32 indices [m] that are in range.
Value take_rows(const Value& table, const Value& indices);
void put_rows(const Value& table, const Value& indices, const Value& rows);

// `cast`, between values of one shape and two dtypes. Throws for a pair that a vendor's calls
// cannot convert exactly.
void convert(const Value& to, const Value& from);

}  // namespace hotops::library
