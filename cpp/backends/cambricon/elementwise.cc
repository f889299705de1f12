// The steps that compute element by element.

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

struct Binary {
  explicit Binary(const Call& call)
      : out(call.tensors[0]), a(call.tensors[1]), b(call.tensors[2]) {}

  Descriptor out, a, b;
};

}  // namespace

StepPointer plan_arithmetic(const Call& call, cnnlOpTensorDesc_t operation) {
  const DType dtype = call.tensors[0].dtype;
  HOTOPS_CNNL_OWNED(OpTensorDescriptor) how;
  check(cnnlSetOpTensorDescriptor(how, operation, type_of(accumulation_dtype(dtype)),
                                  CNNL_PROPAGATE_NAN));
  Binary x(call);
  const size_t bytes = workspace_bytes(cnnlGetOpTensorWorkspaceSize, x.a, x.b, x.out);
  const bool adds = operation == CNNL_OP_TENSOR_ADD;
  return step(adds ? "add" : "multiply", bytes,
              [=, how = std::move(how), x = std::move(x)](const Run& run) {
                return cnnlOpTensor(run.handle, how, Scalar(1, dtype), x.a, run.data[1],
                                    Scalar(adds ? run.numbers[0] : 1, dtype), x.b, run.data[2],
                                    run.scratch, bytes, Scalar(0, dtype), x.out, run.data[0]);
              });
}

StepPointer plan_floor_divide(const Call& call) {
  HOTOPS_CNNL_OWNED(DivDescriptor) how;
  set_attribute(cnnlSetDivDescAttr, how, CNNL_DIV_MODE, CNNL_DIV_FLOOR);
  Binary x(call);
  const size_t bytes = workspace_bytes(cnnlGetDivWorkspaceSize_v2, how, x.a, x.b, x.out);
  return step("divide", bytes, [=, how = std::move(how), x = std::move(x)](const Run& run) {
    return cnnlDiv_v3(run.handle, how, x.a, run.data[1], x.b, run.data[2], run.scratch, bytes,
                      x.out, run.data[0]);
  });
}

StepPointer plan_xor(const Call& call) {
  Binary x(call);
  const size_t bytes = workspace_bytes(cnnlGetBitComputeWorkspaceSize, x.a, x.b, x.out);
  return step("combine bits", bytes, [=, x = std::move(x)](const Run& run) {
    return cnnlBitCompute_v2(run.handle, CNNL_CYCLE_BXOR_OP, x.a, run.data[1], x.b, run.data[2],
                             x.out, run.data[0], run.scratch, bytes);
  });
}

StepPointer plan_logic(const Call& call, cnnlLogicOp_t operation) {
  Binary x(call);
  const size_t bytes = workspace_bytes(cnnlGetLogicOpWorkspaceSize, x.a, x.b, x.out);
  return step("compare", bytes, [=, x = std::move(x)](const Run& run) {
    return cnnlLogicOp(run.handle, operation, x.a, run.data[1], x.b, run.data[2], run.scratch,
                       bytes, x.out, run.data[0]);
  });
}

StepPointer plan_select(const Call& call) {
  Descriptor condition(call.tensors[1]), yes(call.tensors[2]), no(call.tensors[3]);
  const size_t bytes = workspace_bytes(cnnlGetSelectV2WorkspaceSize, condition, yes, no);
  return step("select", bytes,
              [=, out = Descriptor(call.tensors[0]), condition = std::move(condition),
               yes = std::move(yes), no = std::move(no)](const Run& run) {
                return cnnlSelectV2(run.handle, condition, static_cast<bool*>(run.data[1]), yes,
                                    run.data[2], no, run.data[3], run.scratch, bytes, out,
                                    run.data[0]);
              });
}

StepPointer plan_activation(const Call& call, cnnlActivationMode_t mode) {
  HOTOPS_CNNL_OWNED(ActivationDescriptor) how;
  const auto set = [&](cnnlActivationDescAttribute_t attribute, auto value) {
    set_attribute(cnnlSetActivationDescAttr, how, attribute, value);
  };
  set(CNNL_ACTIVATION_MODE, mode);
  set(CNNL_ACTIVATION_PREFERENCE, CNNL_COMPUTATION_HIGH_PRECISION);
  set(CNNL_ACTIVATION_NAN_PROP, CNNL_PROPAGATE_NAN);
  set(CNNL_ACTIVATION_APPROXIMATE, call.primitive == library::Primitive::kGeluTanh);
  return step("apply an activation", 0,
              [how = std::move(how), x = Descriptor(call.tensors[1])](const Run& run) {
                return cnnlActivationForward(run.handle, how, nullptr, x, run.data[1], nullptr, x,
                                             run.data[0]);
              });
}

StepPointer plan_exp(const Call& call) {
  return step("exponentiate", 0, [x = Descriptor(call.tensors[1])](const Run& run) {
    return cnnlExp(run.handle, x, run.data[1], x, run.data[0]);
  });
}

StepPointer plan_log(const Call& call) {
  return step("take a logarithm", 0, [x = Descriptor(call.tensors[1])](const Run& run) {
    return cnnlLog(run.handle, CNNL_LOG_E, x, run.data[1], x, run.data[0]);
  });
}

}  // namespace hotops::cambricon
