#include "backends/library/product.h"

#include "backends/library/arithmetic.h"

namespace hotops::library {
namespace {

// A 16-bit weight beside float32 is widened this many elements at a time.
constexpr int64_t kPieceElements = 1 << 22;

Value as_stack(Value x, const ops::Product& product, const ops::MatrixStack& stack, int64_t rows,
               int64_t columns) {
  x.shape = {product.batch_shape, product.batch_rank};
  x.strides = {stack.batch_strides, product.batch_rank};
  x.shape.push_back(rows);
  x.shape.push_back(columns);
  x.strides.push_back(stack.row_stride);
  x.strides.push_back(stack.column_stride);
  return x;
}

int64_t batch_of(const Value& x) { return x.shape.first(x.rank() - 2).count(); }

// [batch, rows, columns], with a batch of 1 if all its matrices are the same.
Value with_one_batch_axis(Value x) {
  if (batch_of(x.without_repeats()) == 1) {
    while (x.rank() > 2) x = x.at(0, 0);
  }
  return reshaped(x, {batch_of(x), x.shape[-2], x.shape[-1]});
}

// Vendors multiply by dense columns as well as by dense rows, so a weight need not be transposed.
Value widened_as_it_lies(const Value& b) {
  if (magnitude(b.strides[1]) >= magnitude(b.strides[2])) return widened(b);
  return widened(b.swapped(1, 2)).swapped(1, 2);
}

void multiply_stacks(const Value& out, Value a, const Value& b, Primitive primitive,
                     const Scalars& scalars) {
  if (a.dtype != out.dtype) a = widened(a);
  if (a.shape[0] < out.shape[0] && b.shape[0] < out.shape[0]) {
    a = a.broadcast({out.shape[0], a.shape[1], a.shape[2]});
  }
  if (b.dtype == a.dtype) return call(primitive, {out}, {a, b}, scalars);
  const int64_t columns = b.shape[2], piece = greater(kPieceElements / (b.count() / columns), 1);
  for (int64_t begin = 0; begin < columns; begin += piece) {
    const int64_t width = lesser(piece, columns - begin);
    call(primitive, {out.sliced(2, begin, width)},
         {a, widened_as_it_lies(b.sliced(2, begin, width))}, scalars);
  }
}

// Adds to what `out` holds if `addend` is there, after copying that into it.
void multiply_into(const Value& out, const Value& a, const Value& b, const Value& addend,
                   const Scalars& scalars) {
  const Value right = with_one_batch_axis(b);
  // One matrix serves the whole batch in a single, taller product.
  const int64_t batch = right.shape[0] == 1 ? 1 : batch_of(out);
  const int64_t rows = out.count() / out.shape[-1] / batch;
  const Value left = batch == 1 ? reshaped(a, {1, rows, a.shape[-1]}) : with_one_batch_axis(a);
  write_as(out, {batch, rows, out.shape[-1]}, [&](const Value& result) {
    if (addend) assign(out.memory == result.memory ? out : *result.viewed(out.shape), addend);
    multiply_stacks(result, left, right, addend ? Primitive::kMatmulAdd : Primitive::kMatmul,
                    scalars);
  });
}

}  // namespace

Value matmul(const Value& a, const Value& b) {
  Shape shape = a.shape;
  shape[-1] = b.shape[-1];
  if (a.empty() || b.empty()) return a.composer->constant(DType::kFloat32, 0).broadcast(shape);
  const Value out = a.composer->temporary(DType::kFloat32, shape);
  multiply_into(out, a, b, {}, {});
  return out;
}

void multiply(const ops::Product& product, const Value& a, const Value& b, const Value& c,
              const Value& out, const Terms& terms) {
  const Value result = as_stack(out, product, product.out, product.m, product.n);
  Value addend = c && terms.has_c ? as_stack(c, product, product.c, product.m, product.n) : Value{};
  if (!terms.has_product || product.k == 0) {
    return addend ? assign(result, addend * terms.beta) : fill(result, 0);
  }
  const Scalar beta = addend ? terms.beta : 1;
  if (terms.alpha && !addend) addend = out.composer->constant(DType::kFloat32, 0);
  multiply_into(result, as_stack(a, product, product.a, product.m, product.k),
                as_stack(b, product, product.b, product.k, product.n), addend,
                {terms.alpha.value_or(1), beta});
}

}  // namespace hotops::library
