// Which of CNNL's calls each primitive is, and the dtypes and strides that it is known to take.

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
  switch (call.primitive) {
    case kCopy:
      return plan_copy(call);
    case kGather:
      return plan_gather(call);
    case kScatter:
      return plan_scatter(call);
    case kCast:
      return plan_cast(call);
    case kFill:
      return plan_fill(call);
    case kArange:
      return plan_arange(call);
    case kAdd:
      return plan_arithmetic(call, CNNL_OP_TENSOR_ADD);
    case kMul:
      return plan_arithmetic(call, CNNL_OP_TENSOR_MUL);
    case kFloorDivide:
      return plan_floor_divide(call);
    case kXor:
      return plan_xor(call);
    case kLess:
      return plan_logic(call, CNNL_LOGIC_OP_LT);
    case kLessEqual:
      return plan_logic(call, CNNL_LOGIC_OP_LE);
    case kEqual:
      return plan_logic(call, CNNL_LOGIC_OP_EQ);
    case kAnd:
      return plan_logic(call, CNNL_LOGIC_OP_AND);
    case kSelect:
      return plan_select(call);
    case kSigmoid:
      return plan_activation(call, CNNL_ACTIVATION_SIGMOID);
    case kSilu:
      return plan_activation(call, CNNL_ACTIVATION_SILU);
    case kGelu:
    case kGeluTanh:
      return plan_activation(call, CNNL_ACTIVATION_GELU);
    case kTanh:
      return plan_activation(call, CNNL_ACTIVATION_TANH);
    case kExp:
      return plan_exp(call);
    case kLog:
      return plan_log(call);
    case kSoftmax:
      return plan_softmax(call);
    case kRmsNorm:
      return plan_rms_norm(call);
    case kLayerNorm:
      return plan_layer_norm(call);
    case kMax:
      return plan_reduction(call, CNNL_REDUCE_MAX);
    case kSum:
      return plan_reduction(call, CNNL_REDUCE_ADD);
    case kCumsum:
      return plan_cumsum(call);
    case kSort:
      return plan_sort(call);
    case kMatmul:
    case kMatmulAdd:
      return plan_product(call);
    case kAttention:
      return plan_attention(call);
    default:
      fail(ErrorKind::kNotImplemented, "the cambricon back end has no CNNL call for this");
  }
}

}  // namespace hotops::library
