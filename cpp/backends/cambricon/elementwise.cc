// The steps that compute element by element.

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

using enum Primitive;

StepPointer activation(const Call& call, cnnlActivationMode_t mode) {
  HOTOPS_CNNL_OWNED(ActivationDescriptor) how;
  const auto set = [&](cnnlActivationDescAttribute_t attribute, auto value) {
    set_attribute(cnnlSetActivationDescAttr, how, attribute, value);
  };
  set(CNNL_ACTIVATION_MODE, mode);
  set(CNNL_ACTIVATION_PREFERENCE, CNNL_COMPUTATION_HIGH_PRECISION);
  set(CNNL_ACTIVATION_NAN_PROP, CNNL_PROPAGATE_NAN);
  set(CNNL_ACTIVATION_APPROXIMATE, call.primitive == kGeluTanh);
  return step("apply an activation", 0, [how, x = Descriptor(call.tensors[1])](const Run& run) {
    return cnnlActivationForward(run.handle, how, nullptr, x, run.data[1], nullptr, x, run.data[0]);
  });
}

StepPointer binary(const Call& call) {
  const Descriptor out(call.tensors[0]), a(call.tensors[1]), b(call.tensors[2]);
  if (call.primitive == kAdd || call.primitive == kMul) {
    const DType dtype = call.tensors[0].dtype;
    const bool adds = call.primitive == kAdd;
    HOTOPS_CNNL_OWNED(OpTensorDescriptor) how;
    check(cnnlSetOpTensorDescriptor(how, adds ? CNNL_OP_TENSOR_ADD : CNNL_OP_TENSOR_MUL,
                                    type_of(accumulation_dtype(dtype)), CNNL_PROPAGATE_NAN));
    const size_t bytes = workspace_bytes(cnnlGetOpTensorWorkspaceSize, a, b, out);
    return step(adds ? "add" : "multiply", bytes, [=](const Run& run) {
      return cnnlOpTensor(run.handle, how, Scalar(1, dtype), a, run.data[1],
                          Scalar(adds ? run.numbers[0] : 1, dtype), b, run.data[2], run.scratch,
                          bytes, Scalar(0, dtype), out, run.data[0]);
    });
  }
  if (call.primitive == kDivide || call.primitive == kFloorDivide) {
    HOTOPS_CNNL_OWNED(DivDescriptor) how;
    set_attribute(cnnlSetDivDescAttr, how, CNNL_DIV_MODE,
                  call.primitive == kDivide ? CNNL_DIV_TRUE : CNNL_DIV_FLOOR);
    const size_t bytes = workspace_bytes(cnnlGetDivWorkspaceSize_v2, how, a, b, out);
    return step("divide", bytes, [=](const Run& run) {
      return cnnlDiv_v3(run.handle, how, a, run.data[1], b, run.data[2], run.scratch, bytes, out,
                        run.data[0]);
    });
  }
  const size_t bytes = workspace_bytes(cnnlGetBitComputeWorkspaceSize, a, b, out);
  return step("combine bits", bytes, [=](const Run& run) {
    return cnnlBitCompute_v2(run.handle, CNNL_CYCLE_BXOR_OP, a, run.data[1], b, run.data[2], out,
                             run.data[0], run.scratch, bytes);
  });
}

StepPointer logic(const Call& call, cnnlLogicOp_t operation) {
  const Descriptor out(call.tensors[0]), a(call.tensors[1]), b(call.tensors[2]);
  const size_t bytes = workspace_bytes(cnnlGetLogicOpWorkspaceSize, a, b, out);
  return step("compare", bytes, [=](const Run& run) {
    return cnnlLogicOp(run.handle, operation, a, run.data[1], b, run.data[2], run.scratch, bytes,
                       out, run.data[0]);
  });
}

StepPointer select(const Call& call) {
  const Descriptor out(call.tensors[0]), condition(call.tensors[1]);
  const Descriptor yes(call.tensors[2]), no(call.tensors[3]);
  const size_t bytes = workspace_bytes(cnnlGetSelectV2WorkspaceSize, condition, yes, no);
  return step("select", bytes, [=](const Run& run) {
    return cnnlSelectV2(run.handle, condition, static_cast<bool*>(run.data[1]), yes, run.data[2],
                        no, run.data[3], run.scratch, bytes, out, run.data[0]);
  });
}

}  // namespace

StepPointer plan_elementwise(const Call& call) {
  switch (call.primitive) {
    case kAdd:
    case kMul:
    case kDivide:
    case kFloorDivide:
    case kXor:
      return binary(call);
    case kLess:
      return logic(call, CNNL_LOGIC_OP_LT);
    case kLessEqual:
      return logic(call, CNNL_LOGIC_OP_LE);
    case kEqual:
      return logic(call, CNNL_LOGIC_OP_EQ);
    case kAnd:
      return logic(call, CNNL_LOGIC_OP_AND);
    case kSelect:
      return select(call);
    case kSigmoid:
      return activation(call, CNNL_ACTIVATION_SIGMOID);
    case kSilu:
      return activation(call, CNNL_ACTIVATION_SILU);
    case kGelu:
    case kGeluTanh:
      return activation(call, CNNL_ACTIVATION_GELU);
    case kTanh:
      return activation(call, CNNL_ACTIVATION_TANH);
    case kExp:
      return step("exponentiate", 0, [x = Descriptor(call.tensors[1])](const Run& run) {
        return cnnlExp(run.handle, x, run.data[1], x, run.data[0]);
      });
    case kLog:
      return step("take a logarithm", 0, [x = Descriptor(call.tensors[1])](const Run& run) {
        return cnnlLog(run.handle, CNNL_LOG_E, x, run.data[1], x, run.data[0]);
      });
    default:
      return nullptr;
  }
}

}  // namespace hotops::cambricon
