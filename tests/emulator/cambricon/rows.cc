#include "call.h"

using namespace emulator::cambricon;

namespace {

struct NormDescriptor : Object {};

struct Reduction : Object {
  int axis = -1;
  cnnlReduceOp_t operation = CNNL_REDUCE_ADD;
  cnnlDataType_t compute_type = CNNL_DTYPE_INVALID;
};

void require_norm(const Tensor& out, const Tensor& x, int axis, const Tensor& weight,
                  const Tensor& saved) {
  require(axis == x.rank() - 1, "only the last axis is emulated");
  require_alike(out, x);
  require_alike(weight, {x.type, {x.shape.back()}, {}});
  require_alike(saved, {kFloat32, {x.shape.begin(), x.shape.end() - 1}, {}});
}

}  // namespace

cnnlStatus_t cnnlSoftmaxForward(cnnlHandle_t handle, cnnlSoftmaxAlgorithm_t, cnnlSoftmaxMode_t,
                                const void*, EMULATED_IN(x), const void*, EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor in = call.input(x_desc, x), out = call.output(y_desc, y);
    require_type(in, {kFloat32});
    require_alike(out, in);
    require(in.rank() == 3, "a softmax must have three axes");
    call.launch([=] { softmax(out, in, 2); });
  });
}

EMULATED_LIFETIME(NormDesc, cnnlNormDescriptor_t, NormDescriptor)

cnnlStatus_t cnnlGetRmsNormOpWorkspaceSize(cnnlHandle_t handle, int, cnnlTensorDescriptor_t x,
                                           size_t* size) {
  return tell_workspace(handle, x, size);
}

cnnlStatus_t cnnlRmsNormForward_v2(cnnlHandle_t handle, int axis, float eps,
                                   cnnlNormDescriptor_t desc, EMULATED_IN(x), EMULATED_IN(weight),
                                   const void* bias, EMULATED_WORKSPACE, EMULATED_OUT(y),
                                   EMULATED_OUT(saved)) {
  return answer([&] {
    Call call(handle);
    call.use<NormDescriptor>(desc);
    const Tensor in = call.input(x_desc, x), scale = call.input(weight_desc, weight);
    const Tensor out = call.output(y_desc, y), factors = call.output(saved_desc, saved);
    require_type(in, {REAL_TYPES});
    require_norm(out, in, axis, scale, factors);
    require(bias == nullptr, "a bias is not emulated");
    call.workspace(workspace, workspace_size, workspace_for(in));
    call.launch([=] { normalize(out, in, {false, eps, scale, {}, {}, factors}); });
  });
}

cnnlStatus_t cnnlGetLayerNormOpWorkspaceSize(cnnlHandle_t handle, int, cnnlTensorDescriptor_t x,
                                             size_t* size) {
  return tell_workspace(handle, x, size);
}

cnnlStatus_t cnnlLayerNormForward_v2(cnnlHandle_t handle, cnnlNormDescriptor_t, EMULATED_IN(x),
                                     int axis, EMULATED_IN(weight), const void* bias, float eps,
                                     EMULATED_WORKSPACE, EMULATED_OUT(y), EMULATED_OUT(mean),
                                     void* inverse_deviation) {
  return answer([&] {
    Call call(handle);
    const Tensor in = call.input(x_desc, x), scale = call.input(weight_desc, weight);
    const Tensor shift = call.input(weight_desc, bias), out = call.output(y_desc, y);
    const Tensor means = call.output(mean_desc, mean);
    const Tensor factors = call.output(mean_desc, inverse_deviation);
    require_type(in, {kFloat32});
    require_norm(out, in, axis, scale, means);
    call.workspace(workspace, workspace_size, workspace_for(in));
    call.launch([=] { normalize(out, in, {true, eps, scale, shift, means, factors}); });
  });
}

EMULATED_LIFETIME(ReduceDescriptor, cnnlReduceDescriptor_t, Reduction)

cnnlStatus_t cnnlSetReduceDescriptor_v2(cnnlReduceDescriptor_t desc, int* axes, int count,
                                        cnnlReduceOp_t operation, cnnlDataType_t compute_type,
                                        cnnlNanPropagation_t, cnnlReduceIndices_t,
                                        cnnlIndicesType_t, float) {
  return answer([&] {
    require(count == 1, "only one axis is emulated");
    const auto how = live<Reduction>(desc);
    how->axis = *axes;
    how->operation = operation;
    how->compute_type = compute_type;
  });
}

cnnlStatus_t cnnlGetReduceOpWorkspaceSize_v2(cnnlHandle_t handle, cnnlTensorDescriptor_t x,
                                             cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
                                             cnnlReduceDescriptor_t, size_t* size) {
  return tell_workspace(handle, x, size);
}

cnnlStatus_t cnnlReduce_v2(cnnlHandle_t handle, cnnlReduceDescriptor_t desc, EMULATED_IN(x),
                           const void* alpha, const void* beta, EMULATED_WORKSPACE, EMULATED_OUT(y),
                           EMULATED_OUT(indices)) {
  return answer([&] {
    Call call(handle);
    const auto how = call.use<Reduction>(desc);
    const Tensor in = call.input(x_desc, x), out = call.output(y_desc, y);
    require(!alpha && !beta && !indices_desc && !indices, "factors and indices are not emulated");
    require_type(in, {kFloat32, kInt32});
    require_type(in, {type_of(how.compute_type)});
    require_axis(in, how.axis);
    require_alike(out, in.sliced(how.axis, 0));
    call.workspace(workspace, workspace_size, workspace_for(in));
    call.launch([=] { (how.operation == CNNL_REDUCE_MAX ? maximum : total)(out, in, how.axis); });
  });
}

cnnlStatus_t cnnlGetCumsumWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x, int,
                                        size_t* size) {
  return tell_workspace(handle, x, size);
}

cnnlStatus_t cnnlCumsum_v2(cnnlHandle_t handle, EMULATED_IN(x), int axis, bool exclusive,
                           bool reverse, cnnlNanPropagation_t, EMULATED_OUT(y),
                           EMULATED_WORKSPACE) {
  return answer([&] {
    Call call(handle);
    const Tensor in = call.input(x_desc, x), out = call.output(y_desc, y);
    require(!exclusive && !reverse, "the sum must be inclusive, and run forwards");
    require_type(in, {kFloat32, kInt32});
    require_axis(in, axis);
    require_alike(out, in);
    call.workspace(workspace, workspace_size, workspace_for(in));
    call.launch([=] { cumsum(out, in, axis); });
  });
}

cnnlStatus_t cnnlGetTopKTensorWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t x, int, int,
                                            bool, cnnlTensorDescriptor_t, cnnlTensorDescriptor_t,
                                            size_t* size) {
  return tell_workspace(handle, x, size);
}

cnnlStatus_t cnnlTopKTensor_v3(cnnlHandle_t handle, EMULATED_IN(x), int k, int axis, bool largest,
                               bool sorted, bool stable, EMULATED_WORKSPACE, EMULATED_OUT(values),
                               EMULATED_OUT(indices)) {
  return answer([&] {
    Call call(handle);
    const Tensor in = call.input(x_desc, x), top = call.output(values_desc, values);
    const Tensor places = call.output(indices_desc, indices);
    require(sorted && stable, "only a sorted and stable result is emulated");
    require_type(in, {REAL_TYPES});
    require_axis(in, axis);
    require(k > 0 && k <= in.shape[axis], "k must lie within the axis");
    require_alike(top, in.sliced(axis, 0, k));
    require_alike(places, {kInt32, top.shape, {}});
    call.workspace(workspace, workspace_size, workspace_for(in));
    call.launch([=] { top_k(top, places, in, axis, largest); });
  });
}
