// The operators that move or compute single elements.

#include <cmath>

#include "executor.h"

using namespace emulator::ascend;
using enum Type;

namespace {

void require_torch_type(const Tensor& tensor) {
  require(tensor.type < kUInt16 || tensor.type > kUInt64, "a tensor has an unsupported dtype");
}

// The shape of `out` must be exactly what the inputs broadcast to.
void require_broadcast(const Tensor& out, std::initializer_list<Tensor> inputs) {
  Sizes joint(out.rank(), 1);
  for (const Tensor& input : inputs) {
    require(broadcasts_to(input.shape, out.shape), "the shapes do not broadcast");
    for (int back = 1; back <= input.rank(); ++back) {
      joint.end()[-back] = std::max(joint.end()[-back], input.shape.end()[-back]);
    }
  }
  require_shape(out, joint);
}

Work copy_work(Preparation& call, aclTensor* to_handle, const aclTensor* from_handle) {
  const Tensor to = call.output(to_handle), from = call.input(from_handle);
  require(broadcasts_to(from.shape, to.shape), "the shapes do not broadcast");
  if (to.data == from.data) call.forbid_reuse();
  return [](Tensors t) { copy(t[0], t[1]); };
}

Work fill_work(Preparation& call, aclTensor* handle, const aclScalar* scalar) {
  const Tensor to = call.output(handle);
  require_torch_type(to);
  return [value = call.number(scalar, to.type)](Tensors t) { fill(t[0], value); };
}

Work arange_work(Preparation& call, const aclScalar* first, const aclScalar* last,
                 const aclScalar* stride, aclTensor* handle) {
  const Tensor out = call.output(handle);
  require_type(out, {kInt32, kInt64});
  require_dense({out});
  const Number start = call.number(first, out.type), end = call.number(last, out.type);
  const Number step = call.number(stride, out.type);
  require(step != 0, "the step is 0");
  require_shape(out, {static_cast<int64_t>(std::ceil((end - start) / step))});
  return [=](Tensors t) { arange(t[0], start, step); };
}

// `picked` has a slice of `table` for each index.
int indexed_axis(const Tensor& table, int64_t given, const Tensor& index, const Tensor& picked) {
  const int axis = axis_in(table, given);
  require_torch_type(table);
  require_type(picked, {table.type});
  require_type(index, {kInt32, kInt64});
  require(index.rank() == 1, "the index must have one axis");
  require_shape(picked, resized(table.shape, axis, index.count()));
  return axis;
}

Work gather_work(Preparation& call, const aclTensor* x, int64_t given, const aclTensor* index,
                 aclTensor* out) {
  const Tensor table = call.input(x), indices = call.input(index), picked = call.output(out);
  const int axis = indexed_axis(table, given, indices, picked);
  return [=](Tensors t) { index_select(t[2], t[0], axis, t[1]); };
}

Work scatter_work(Preparation& call, aclTensor* to, int64_t given, const aclTensor* index,
                  const aclTensor* from) {
  const Tensor table = call.output(to), indices = call.input(index), picked = call.input(from);
  const int axis = indexed_axis(table, given, indices, picked);
  // It ends by copying its result to `to`, which is where that is already.
  if (table.is_dense() && axis == 0) call.forbid_reuse();
  return [=](Tensors t) { index_copy(t[0], t[2], axis, t[1]); };
}

// Gives the type that they are computed in.
Type binary_operands(Preparation& call, const aclTensor* a_handle, const aclTensor* b_handle,
                     aclTensor* out_handle, bool compares = false) {
  const Tensor a = call.input(a_handle), b = call.input(b_handle), out = call.output(out_handle);
  require_torch_type(a);
  require_broadcast(out, {a, b});
  require(a.type == b.type || (is_float(a.type) && is_float(b.type)),
          "only floats are promoted here");
  require(compares ? out.type == kBool : is_float(out.type) == is_float(a.type),
          "the result cannot be cast to the output's dtype");
  return a.type == b.type ? a.type : std::max({a.type, b.type, kFloat32});
}

Work binary_work(Preparation& call, Binary operation, const aclTensor* a, const aclTensor* b,
                 aclTensor* out) {
  binary_operands(call, a, b, out, operation >= Binary::kEqual);
  return [=](Tensors t) { binary(operation, t[2], t[0], t[1]); };
}

Work sum_work(Preparation& call, Binary operation, const aclTensor* a, const aclTensor* b,
              const aclScalar* scalar, aclTensor* out) {
  const Type type = binary_operands(call, a, b, out);
  const Number given = call.number(scalar, type);
  const Number alpha = std::isnan(given) ? 1 : given;  // as CANN's test for 1 has it
  require(alpha == 1 || type == kFloat32, "alpha is only exact in float32");
  return [=](Tensors t) { binary(operation, t[2], t[0], t[1], 1, alpha); };
}

Work xor_work(Preparation& call, const aclTensor* a, const aclTensor* b, aclTensor* out) {
  require(!is_float(binary_operands(call, a, b, out)), "a tensor has an unsupported dtype");
  return [](Tensors t) { binary(Binary::kXor, t[2], t[0], t[1]); };
}

Work where_work(Preparation& call, const aclTensor* condition, const aclTensor* yes_handle,
                const aclTensor* no_handle, aclTensor* out_handle) {
  const Tensor flags = call.input(condition), yes = call.input(yes_handle);
  const Tensor no = call.input(no_handle), out = call.output(out_handle);
  require_type(flags, {kBool, kUInt8});
  require(yes.type == out.type && no.type == out.type, "the dtypes differ");
  require_broadcast(out, {flags, yes, no});
  return [](Tensors t) { select(t[3], t[0], t[1], t[2]); };
}

Work unary_work(Preparation& call, Unary operation, const aclTensor* x_handle, aclTensor* handle) {
  const Tensor x = call.input(x_handle), out = call.output(handle);
  require_floats({x, out});
  require_shape(out, x.shape);
  return [=](Tensors t) { unary(operation, t[1], t[0]); };
}

Unary gelu_kind(int64_t approximation) {
  require(approximation == 0 || approximation == 1, "the approximation is unknown");
  return approximation == 0 ? Unary::kGelu : Unary::kGeluTanh;
}

}  // namespace

DEFINE_ACLNN(InplaceCopy, copy_work(call, to, from), aclTensor* to, const aclTensor* from)
DEFINE_ACLNN(InplaceFillScalar, fill_work(call, to, value), aclTensor* to, const aclScalar* value)
DEFINE_ACLNN(Arange, arange_work(call, start, end, step, out), const aclScalar* start,
             const aclScalar* end, const aclScalar* step, aclTensor* out)
DEFINE_ACLNN(IndexSelect, gather_work(call, x, axis, index, out), const aclTensor* x, int64_t axis,
             const aclTensor* index, aclTensor* out)
DEFINE_ACLNN(InplaceIndexCopy, scatter_work(call, to, axis, index, from), aclTensor* to,
             int64_t axis, const aclTensor* index, const aclTensor* from)

#define DEFINE_SUM(Name, operation)                                                           \
  DEFINE_ACLNN(Name, sum_work(call, Binary::operation, a, b, alpha, out), const aclTensor* a, \
               const aclTensor* b, const aclScalar* alpha, aclTensor* out)
DEFINE_SUM(Add, kAdd)
DEFINE_SUM(Sub, kSubtract)

#define DEFINE_BINARY(Name, operation)                                                    \
  DEFINE_ACLNN(Name, binary_work(call, Binary::operation, a, b, out), const aclTensor* a, \
               const aclTensor* b, aclTensor* out)
DEFINE_BINARY(Mul, kMultiply)
DEFINE_BINARY(Div, kDivide)
DEFINE_BINARY(FloorDivide, kFloorDivide)
DEFINE_BINARY(LtTensor, kLess)
DEFINE_BINARY(LeTensor, kLessEqual)
DEFINE_BINARY(EqTensor, kEqual)
DEFINE_BINARY(LogicalAnd, kAnd)

DEFINE_ACLNN(BitwiseXorTensor, xor_work(call, a, b, out), const aclTensor* a, const aclTensor* b,
             aclTensor* out)
DEFINE_ACLNN(SWhere, where_work(call, condition, yes, no, out), const aclTensor* condition,
             const aclTensor* yes, const aclTensor* no, aclTensor* out)

#define DEFINE_UNARY(Name) \
  DEFINE_ACLNN(Name, unary_work(call, Unary::k##Name, x, out), const aclTensor* x, aclTensor* out)
DEFINE_UNARY(Sigmoid)
DEFINE_UNARY(Silu)
DEFINE_UNARY(Tanh)
DEFINE_UNARY(Exp)
DEFINE_UNARY(Log)
DEFINE_ACLNN(GeluV2, unary_work(call, gelu_kind(approximation), x, out), const aclTensor* x,
             int64_t approximation, aclTensor* out)
