// What aclnn takes on Atlas A2 and A3, as far as its documents and hotops' promises agree.

#include <algorithm>

#include "backends/library/primitives.h"

namespace hotops::library {
namespace {

using enum DType;

bool is_among(DType dtype, std::initializer_list<DType> dtypes) {
  return std::ranges::find(dtypes, dtype) != dtypes.end();
}

bool is_computed_float(DType dtype) { return is_among(dtype, {kFloat32, kFloat16, kBFloat16}); }
bool is_computed(DType dtype) {
  return is_computed_float(dtype) || is_among(dtype, {kInt32, kInt64});
}

// One of each width, at least.
bool is_indexed(DType dtype) { return is_computed(dtype) || dtype == kInt8; }

bool share_dtype(std::span<const Tensor> tensors) {
  return std::ranges::all_of(tensors, [&](auto& each) { return each.dtype == tensors[0].dtype; });
}

// Nothing says that a cast to 16 bits does not pass through float32.
bool rounds_once(DType to, DType from) {
  return !is_16_bit_float(to) || from == kFloat32 || size_of(from) <= 2;
}

bool takes_rotary(std::span<const Tensor> tensors) {
  const Tensor &query = tensors[3], &table = tensors[5];
  const int64_t size = query.shape[2], multiple = 64 / size_of(query.dtype);
  const auto has_dense_heads = [&](const Tensor& heads) {
    return heads.strides[2] == 1 && heads.strides[1] == size;
  };
  return share_dtype(tensors.last(3)) && is_computed_float(query.dtype) && size % multiple == 0 &&
         table.shape[1] % multiple == 0 && has_dense_heads(query) && has_dense_heads(tensors[4]);
}

}  // namespace

bool takes(const Call& call) {
  const std::span<const Tensor> tensors = call.tensors;
  const Tensor& out = tensors[0];
  const bool is_uniform = share_dtype(tensors);
  const bool is_uniform_float = is_uniform && is_computed_float(out.dtype);
  switch (call.primitive) {
    using enum Primitive;
    case kCopy:
      return is_uniform;
    case kCast:
      return rounds_once(out.dtype, tensors[1].dtype);
    // aclnn would copy the whole of a table that is not dense.
    case kGather:
      return out.is_dense() && tensors[1].is_dense() && share_dtype(tensors.first(2)) &&
             is_indexed(out.dtype) && is_among(tensors[2].dtype, {kInt32, kInt64});
    case kScatter:
      return out.is_dense() && out.dtype == tensors[2].dtype && is_indexed(out.dtype) &&
             is_among(tensors[1].dtype, {kInt32, kInt64});
    case kFill:
    case kAdd:
    case kMul:
      return is_uniform && is_computed(out.dtype);
    case kArange:
    case kFloorDivide:
    case kXor:
      return out.is_dense() && is_uniform && out.dtype == kInt32;
    case kLess:
    case kLessEqual:
    case kEqual:
      return out.is_dense() && out.dtype == kBool && share_dtype(tensors.last(2)) &&
             is_among(tensors[1].dtype, {kFloat32, kFloat16, kInt32, kInt64});
    case kAnd:
      return out.is_dense() && is_uniform && out.dtype == kBool;
    case kSelect:
      return tensors[1].dtype == kBool && tensors[2].dtype == out.dtype &&
             tensors[3].dtype == out.dtype && is_computed(out.dtype);
    case kSilu:
    case kGelu:
    case kGeluTanh:
      return is_uniform_float;
    case kSigmoid:
    case kSoftmax:
    case kLayerNorm:
    case kMatmul:
    case kMatmulAdd:
      return out.is_dense() && is_uniform_float;
    case kRmsNorm:
      return out.is_dense() && share_dtype(tensors.first(2)) && is_computed_float(out.dtype) &&
             is_among(tensors[2].dtype, {out.dtype, kFloat32});
    case kSwiGlu:
      return out.is_dense() && tensors[1].is_dense() && is_uniform_float;
    case kMax:
      return out.is_dense() && is_uniform && is_among(out.dtype, {kFloat32, kInt32});
    case kDivide:
    case kTanh:
    case kExp:
    case kLog:
    case kSum:
    case kCumsum:
      return out.is_dense() && is_uniform && out.dtype == kFloat32;
    case kSort:
      return out.is_dense() && tensors[1].is_dense() && out.dtype == kFloat32 &&
             tensors[1].dtype == kInt64 && tensors[2].dtype == kFloat32;
    case kAddRmsNorm:
      return is_uniform_float && std::ranges::all_of(tensors, &Tensor::is_dense);
    case kRotary:
      return takes_rotary(tensors);
    case kAttention:  // see attention.h
      return false;
  }
  return false;
}

}  // namespace hotops::library
