// The dtypes and strides that CNNL is known to take for each primitive, and who plans it.

#include <algorithm>

#include "backends/cambricon/steps.h"
#include "core/failure.h"

namespace hotops::library {

using namespace cambricon;

bool takes(const Call& call) {
  using enum Primitive;
  const std::vector<Tensor>& tensors = call.tensors;
  if (call.primitive == kCopy) return true;
  if (call.primitive == kMatmul || call.primitive == kMatmulAdd) return takes_product(call);
  if (!std::ranges::all_of(tensors, &Tensor::is_dense)) return false;

  const DType out = tensors.front().dtype, in = tensors.back().dtype;
  const auto are_alike = [&](size_t first) {
    return std::all_of(tensors.begin() + first, tensors.end(),
                       [&](const Tensor& tensor) { return tensor.dtype == in; });
  };
  const bool is_real = in == DType::kFloat32 || is_16_bit_float(in);
  const bool is_wide = in == DType::kFloat32 || in == DType::kInt32;
  switch (call.primitive) {
    case kGather:
      return in == DType::kInt32;
    case kScatter:
      return tensors[1].dtype == DType::kInt32;
    case kCast:
      return cast_between(out, in).has_value();
    case kFill:
      return is_wide;
    case kAdd:
    case kMul:
      return are_alike(0) && (is_real || is_wide);
    case kArange:
    case kFloorDivide:
    case kXor:
      return are_alike(0) && in == DType::kInt32;
    case kLess:
    case kLessEqual:
    case kEqual:
      return are_alike(1) && (is_real || is_wide);
    case kAnd:
      return are_alike(0) && in == DType::kBool;
    case kSelect:
      return are_alike(2) && out == in && (is_real || is_wide);
    case kSigmoid:
    case kSilu:
    case kGelu:
    case kGeluTanh:
    case kTanh:
    case kRmsNorm:
      return are_alike(0) && is_real;
    // Nothing says that these compute 16-bit floats in float32.
    case kDivide:
    case kExp:
    case kLog:
    case kSoftmax:
    case kLayerNorm:
    case kSum:
    case kCumsum:
      return are_alike(0) && in == DType::kFloat32;
    case kMax:
      return are_alike(0) && is_wide;
    case kSort:
      return out == DType::kFloat32 && in == out && tensors[1].dtype == DType::kInt64 &&
             tensors[2].shape[1] <= INT32_MAX;
    case kAttention:
      return takes_attention(call);
    default:
      return false;
  }
}

std::unique_ptr<Step> plan_step(const Call& call) {
  using enum Primitive;
  if (call.primitive == kMatmul || call.primitive == kMatmulAdd) return plan_product(call);
  if (call.primitive == kAttention) return plan_attention(call);
  for (const auto plan : {plan_move, plan_elementwise, plan_along_rows}) {
    if (StepPointer step = plan(call)) return step;
  }
  fail(ErrorKind::kNotImplemented, "the cambricon back end has no CNNL call for this");
}

}  // namespace hotops::library
