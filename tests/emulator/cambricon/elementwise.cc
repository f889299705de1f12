#include <algorithm>

#include "call.h"

using namespace emulator::cambricon;

namespace {

struct OpTensor : Object {
  cnnlOpTensorDesc_t operation = CNNL_OP_TENSOR_ADD;
  cnnlDataType_t compute_type = CNNL_DTYPE_INVALID;
};
struct Division : Attributes<1> {};
struct Activation : Attributes<4> {};

// The result has the shape that the inputs broadcast to, and no more.
void require_broadcast(const Tensor& out, std::initializer_list<Tensor> inputs) {
  Sizes shape(out.rank(), 1);
  for (const Tensor& input : inputs) {
    require(input.rank() == out.rank() && broadcasts_to(input.shape, out.shape),
            "the inputs must broadcast to the output");
    std::ranges::transform(shape, input.shape, shape.begin(), std::ranges::max);
  }
  require(shape == out.shape, "the output must be no larger than the inputs broadcast to");
}

struct Operands {
  Operands(Call& call, EMULATED_IN(x), EMULATED_IN(y), EMULATED_OUT(z), EMULATED_WORKSPACE,
           Types types, bool gives_bool = false)
      : a(call.input(x_desc, x)), b(call.input(y_desc, y)), out(call.output(z_desc, z)) {
    require_type(a, types);
    require_type(b, {a.type});
    require_type(out, {gives_bool ? kBool : a.type});
    require_broadcast(out, {a, b});
    call.workspace(workspace, workspace_size, workspace_for(out));
  }

  Tensor a, b, out;
};

void require_precise(int preference) {
  require(preference == CNNL_COMPUTATION_HIGH_PRECISION, "only the precise mode is emulated");
}

void launch_unary(Call& call, Unary operation, EMULATED_IN(x), EMULATED_OUT(y)) {
  const Tensor in = call.input(x_desc, x), out = call.output(y_desc, y);
  require_type(in, {REAL_TYPES});
  require_alike(out, in);
  call.launch([=] { unary(operation, out, in); });
}

}  // namespace

EMULATED_LIFETIME(OpTensorDescriptor, cnnlOpTensorDescriptor_t, OpTensor)

cnnlStatus_t cnnlSetOpTensorDescriptor(cnnlOpTensorDescriptor_t desc, cnnlOpTensorDesc_t operation,
                                       cnnlDataType_t compute_type, cnnlNanPropagation_t) {
  return answer([&] {
    const auto how = live<OpTensor>(desc);
    how->operation = operation;
    how->compute_type = compute_type;
  });
}

cnnlStatus_t cnnlGetOpTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t,
                                          cnnlTensorDescriptor_t, cnnlTensorDescriptor_t y,
                                          size_t* size) {
  return tell_workspace(handle, y, size);
}

cnnlStatus_t cnnlOpTensor(cnnlHandle_t handle, cnnlOpTensorDescriptor_t desc, const void* alpha1,
                          EMULATED_IN(a), const void* alpha2, EMULATED_IN(b), EMULATED_WORKSPACE,
                          const void* beta, EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const auto how = call.use<OpTensor>(desc);
    call.allow_in_place();
    const Operands x(call, a_desc, a, b_desc, b, y_desc, y, workspace, workspace_size,
                     {REAL_TYPES, kInt32});
    const Type scalar = is_float(x.a.type) ? kFloat32 : kInt32;
    require(type_of(how.compute_type) == scalar, "it must compute in 32 bits");
    require(read_number(beta, scalar) == 0, "only a beta of 0 is emulated");
    const Binary operation = how.operation == CNNL_OP_TENSOR_ADD ? Binary::kAdd : Binary::kMultiply;
    call.launch([=, first = read_number(alpha1, scalar), second = read_number(alpha2, scalar)] {
      binary(operation, x.out, x.a, x.b, first, second);
    });
  });
}

EMULATED_LIFETIME(DivDescriptor, cnnlDivDescriptor_t, Division)

cnnlStatus_t cnnlSetDivDescAttr(cnnlDivDescriptor_t desc, cnnlDivDescAttribute_t attribute,
                                const void* value, size_t size) {
  return set_attribute<Division>(desc, attribute, value, size);
}

cnnlStatus_t cnnlGetDivWorkspaceSize_v2(cnnlHandle_t handle, cnnlDivDescriptor_t,
                                        cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
                                        cnnlTensorDescriptor_t y, size_t* size) {
  return tell_workspace(handle, y, size);
}

cnnlStatus_t cnnlDiv_v3(cnnlHandle_t handle, cnnlDivDescriptor_t desc, EMULATED_IN(a),
                        EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const int mode = call.use<Division>(desc).values[CNNL_DIV_MODE];
    require(mode != CNNL_DIV_TRUNC, "only true and floor division are emulated");
    const bool floors = mode == CNNL_DIV_FLOOR;
    const Operands x(call, a_desc, a, b_desc, b, y_desc, y, workspace, workspace_size,
                     {floors ? kInt32 : kFloat32});
    call.launch([=] { binary(floors ? Binary::kFloorDivide : Binary::kDivide, x.out, x.a, x.b); });
  });
}

cnnlStatus_t cnnlGetBitComputeWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t,
                                            cnnlTensorDescriptor_t, cnnlTensorDescriptor_t y,
                                            size_t* size) {
  return tell_workspace(handle, y, size);
}

cnnlStatus_t cnnlBitCompute_v2(cnnlHandle_t handle, cnnlBitComputeOp_t, EMULATED_IN(a),
                               EMULATED_IN(b), EMULATED_OUT(y), EMULATED_WORKSPACE) {
  return answer([&] {
    Call call(handle);
    const Operands x(call, a_desc, a, b_desc, b, y_desc, y, workspace, workspace_size, {kInt32});
    call.launch([=] { binary(Binary::kXor, x.out, x.a, x.b); });
  });
}

cnnlStatus_t cnnlGetLogicOpWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t,
                                         cnnlTensorDescriptor_t, cnnlTensorDescriptor_t y,
                                         size_t* size) {
  return tell_workspace(handle, y, size);
}

cnnlStatus_t cnnlLogicOp(cnnlHandle_t handle, cnnlLogicOp_t operation, EMULATED_IN(a),
                         EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y)) {
  return answer([&] {
    constexpr Binary kOperations[] = {Binary::kEqual, Binary::kLess, Binary::kLessEqual,
                                      Binary::kAnd};
    Call call(handle);
    const Operands x(call, a_desc, a, b_desc, b, y_desc, y, workspace, workspace_size,
                     {REAL_TYPES, kInt32, kBool}, true);
    call.launch([=, chosen = kOperations[operation]] { binary(chosen, x.out, x.a, x.b); });
  });
}

cnnlStatus_t cnnlGetSelectV2WorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t condition,
                                          cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
                                          size_t* size) {
  return tell_workspace(handle, condition, size);
}

cnnlStatus_t cnnlSelectV2(cnnlHandle_t handle, EMULATED_IN(condition), EMULATED_IN(a),
                          EMULATED_IN(b), EMULATED_WORKSPACE, EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor mask = call.input(condition_desc, condition), yes = call.input(a_desc, a);
    const Tensor no = call.input(b_desc, b), out = call.output(y_desc, y);
    require_type(mask, {kBool});
    require_type(out, {REAL_TYPES, kInt32});
    for (const Tensor& choice : {yes, no}) require_type(choice, {out.type});
    require_broadcast(out, {mask, yes, no});
    call.workspace(workspace, workspace_size, workspace_for(mask));
    call.launch([=] { select(out, mask, yes, no); });
  });
}

EMULATED_LIFETIME(ActivationDescriptor, cnnlActivationDescriptor_t, Activation)

cnnlStatus_t cnnlSetActivationDescAttr(cnnlActivationDescriptor_t desc,
                                       cnnlActivationDescAttribute_t attribute, const void* value,
                                       size_t size) {
  return set_attribute<Activation>(desc, attribute, value, size,
                                   attribute == CNNL_ACTIVATION_APPROXIMATE);
}

cnnlStatus_t cnnlActivationForward(cnnlHandle_t handle, cnnlActivationDescriptor_t desc,
                                   const void*, EMULATED_IN(x), const void*, EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const auto how = call.use<Activation>(desc);
    require(how.values[CNNL_ACTIVATION_NAN_PROP] == CNNL_PROPAGATE_NAN, "NaN must propagate");
    const Unary gelu = how.values[CNNL_ACTIVATION_APPROXIMATE] ? Unary::kGeluTanh : Unary::kGelu;
    const Unary operations[] = {Unary::kSigmoid, Unary::kTanh, Unary::kSilu, gelu};
    require_precise(how.values[CNNL_ACTIVATION_PREFERENCE]);
    launch_unary(call, operations[how.values[CNNL_ACTIVATION_MODE]], x_desc, x, y_desc, y);
  });
}

cnnlStatus_t cnnlExp(cnnlHandle_t handle, EMULATED_IN(x), EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    launch_unary(call, Unary::kExp, x_desc, x, y_desc, y);
  });
}

cnnlStatus_t cnnlLog(cnnlHandle_t handle, cnnlLogBase_t, EMULATED_IN(x), EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    launch_unary(call, Unary::kLog, x_desc, x, y_desc, y);
  });
}
