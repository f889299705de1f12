#include "backends/library/moves.h"

#include <algorithm>

#include "backends/library/arithmetic.h"

namespace hotops::library {
namespace {

using enum DType;

// For rows that are dense. Eight bytes become two words.
Value as_bits(Value rows, DType bits) {
  rows.shape[-1] *= size_of(rows.dtype) / size_of(bits);
  rows.dtype = bits;
  rows.strides = dense_strides(rows.shape);
  return rows;
}

// A dtype as which the vendor moves these rows.
DType bits_for(Primitive primitive, const Value& first, const Value& second, const Value& indices) {
  const int width = std::min(size_of(first.dtype), 4);
  for (DType bits : {kInt8, kInt16, kFloat16, kInt32}) {
    if (size_of(bits) != width) continue;
    std::vector<Value> values{as_bits(first, bits), as_bits(second, bits), indices};
    if (primitive == Primitive::kScatter) std::swap(values[1], values[2]);
    if (takes(primitive, values)) return bits;
  }
  fail(ErrorKind::kNotImplemented, "the ", device::vendor().name, " back end cannot index ",
       first.dtype);
}

// No vendor takes a negative stride, so those axes are read forwards and then gathered backwards.
void copy_reversed(const Value& to, const Value& from) {
  Shape order;
  Value forwards = from;
  int64_t rows = 1;
  for (int axis = from.rank() - 1; axis >= 0; --axis) {
    if (from.strides[axis] >= 0) continue;
    order.insert(0, axis);
    rows *= from.shape[axis];
    forwards = forwards.sliced(axis, from.shape[axis] - 1, from.shape[axis], -1);
  }
  for (int axis = 0; axis < from.rank(); ++axis) {
    if (from.strides[axis] >= 0) order.push_back(axis);
  }
  forwards = dense(forwards.without_repeats().permuted(order));
  const Value table = *forwards.viewed({rows, forwards.count() / rows});
  const Value reversed = take_rows(table, (rows - 1) - arange(*to.composer, rows));
  assign(to.permuted(order), *reversed.viewed(forwards.shape));
}

void copy(const Value& to, const Value& from) {
  std::array values{to, from.broadcast(to.shape)};
  if (values[0] == values[1]) return;
  simplify_axes(values);
  if (std::ranges::min(values[1].strides) < 0) return copy_reversed(values[0], values[1]);
  if (to.memory == from.memory) {
    const Value staged = to.composer->temporary(to.dtype, values[0].shape);
    to.composer->append(Primitive::kCopy, std::array{staged, values[1]});
    values[1] = staged;
  }
  to.composer->append(Primitive::kCopy, values);
}

}  // namespace

void assign(const Value& to, const Value& from) {
  if (to.empty()) return;
  if (to.dtype == from.dtype) return copy(to, from);
  if (from.without_repeats().count() < to.count()) return copy(to, converted(from, to.dtype));
  convert(to, from.broadcast(to.shape));
}

Value dense(const Value& x) {
  if (x.is_dense()) return x;
  const Value copied = x.composer->temporary(x.dtype, x.shape);
  assign(copied, x);
  return copied;
}

Value reshaped(const Value& x, const Shape& shape) {
  const auto view = x.viewed(shape);
  return view ? *view : *dense(x).viewed(shape);
}

Value converted(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  const Value distinct = x.without_repeats();
  const Value result = x.composer->temporary(dtype, distinct.shape);
  assign(result, distinct);
  return result.broadcast(x.shape);
}

void fill(const Value& out, Scalar number) {
  if (out.empty()) return;
  std::array whole{out};
  simplify_axes(whole);
  if (takes(Primitive::kFill, whole))
    return out.composer->append(Primitive::kFill, whole, {number});
  assign(out, out.composer->constant(is_float(out.dtype) ? kFloat32 : kInt32, number));
}

Value filled(Composer& composer, DType dtype, const Shape& shape, Scalar number) {
  const Value result = composer.temporary(dtype, shape);
  fill(result, number);
  return result;
}

Value arange(Composer& composer, int64_t count) {
  expect_indexable(count);
  const Value numbers = composer.temporary(kInt32, {count});
  call(Primitive::kArange, {numbers}, {});
  return numbers;
}

Value take_rows(const Value& table, const Value& indices) {
  const Value rows = table.composer->temporary(table.dtype, {indices.count(), table.shape[1]});
  if (rows.empty()) return rows;
  const Value named = dense(indices);
  const DType bits = bits_for(Primitive::kGather, rows, table, named);
  table.composer->append(Primitive::kGather,
                         std::array{as_bits(rows, bits), as_bits(table, bits), named});
  return rows;
}

void put_rows(const Value& table, const Value& indices, const Value& rows) {
  const Value named = dense(indices), from = dense(rows);
  const DType bits = bits_for(Primitive::kScatter, table, from, named);
  table.composer->append(Primitive::kScatter,
                         std::array{as_bits(table, bits), named, as_bits(from, bits)});
}

}  // namespace hotops::library
