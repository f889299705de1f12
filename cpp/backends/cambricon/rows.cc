// The steps that work along the rows of a matrix.

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

constexpr int kAlongRows = 1;

}  // namespace

// It takes three axes.
StepPointer plan_softmax(const Call& call) {
  const Tensor& x = call.tensors[1];
  return step("take a softmax", 0,
              [x = Descriptor(x.dtype, {1, x.shape[0], x.shape[1]})](const Run& run) {
                return cnnlSoftmaxForward(run.handle, CNNL_SOFTMAX_ACCURATE,
                                          CNNL_SOFTMAX_MODE_LOW_DIMENSION, nullptr, x, run.data[1],
                                          nullptr, x, run.data[0]);
              });
}

StepPointer plan_rms_norm(const Call& call) {
  const int64_t rows = call.tensors[1].shape[0];
  Descriptor x(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetRmsNormOpWorkspaceSize, kAlongRows, x);
  return step("normalise", aligned(bytes) + rows * sizeof(float),
              [=, how = Owned<cnnlNormDescriptor_t, cnnlCreateNormDesc, cnnlDestroyNormDesc>(),
               x = std::move(x), weight = Descriptor(call.tensors[2]),
               saved = Descriptor(DType::kFloat32, {rows})](const Run& run) {
                return cnnlRmsNormForward_v2(
                    run.handle, kAlongRows, static_cast<float>(run.numbers[0]), how, x, run.data[1],
                    weight, run.data[2], nullptr, run.scratch, bytes, x, run.data[0], saved,
                    run.scratch + aligned(bytes));
              });
}

StepPointer plan_layer_norm(const Call& call) {
  const int64_t rows = call.tensors[1].shape[0];
  Descriptor x(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetLayerNormOpWorkspaceSize, kAlongRows, x);
  const size_t saved_bytes = aligned(rows * sizeof(float));
  return step("normalise", aligned(bytes) + 2 * saved_bytes,
              [=, x = std::move(x), weight = Descriptor(call.tensors[2]),
               saved = Descriptor(DType::kFloat32, {rows})](const Run& run) {
                std::byte* const means = run.scratch + aligned(bytes);
                return cnnlLayerNormForward_v2(
                    run.handle, nullptr, x, run.data[1], kAlongRows, weight, run.data[2],
                    run.data[3], static_cast<float>(run.numbers[0]), run.scratch, bytes, x,
                    run.data[0], saved, means, means + saved_bytes);
              });
}

StepPointer plan_reduction(const Call& call, cnnlReduceOp_t operation) {
  HOTOPS_CNNL_OWNED(ReduceDescriptor) how;
  int axis = kAlongRows;
  check(cnnlSetReduceDescriptor_v2(how, &axis, 1, operation, type_of(call.tensors[1].dtype),
                                   CNNL_NOT_PROPAGATE_NAN, CNNL_REDUCE_NO_INDICES,
                                   CNNL_64BIT_INDICES, 0));
  Descriptor out(call.tensors[0]), x(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetReduceOpWorkspaceSize_v2, x, out, nullptr, how);
  return step("reduce", bytes,
              [=, how = std::move(how), out = std::move(out), x = std::move(x)](const Run& run) {
                return cnnlReduce_v2(run.handle, how, x, run.data[1], nullptr, nullptr, run.scratch,
                                     bytes, out, run.data[0], nullptr, nullptr);
              });
}

StepPointer plan_cumsum(const Call& call) {
  Descriptor x(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetCumsumWorkspaceSize, x, kAlongRows);
  return step("accumulate", bytes, [=, x = std::move(x)](const Run& run) {
    return cnnlCumsum_v2(run.handle, x, run.data[1], kAlongRows, /*exclusive=*/false,
                         /*reverse=*/false, CNNL_NOT_PROPAGATE_NAN, x, run.data[0], run.scratch,
                         bytes);
  });
}

// The top k of k. Only its 32-bit indices are sure to exist.
StepPointer plan_sort(const Call& call) {
  const Shape& shape = call.tensors[2].shape;
  const auto k = static_cast<int>(shape[1]);
  Descriptor x(call.tensors[2]), narrow(DType::kInt32, shape);
  const size_t bytes =
      workspace_bytes(cnnlGetTopKTensorWorkspaceSize, x, k, kAlongRows, true, x, narrow);
  return step("sort", aligned(bytes) + shape.count() * sizeof(int32_t),
              [=, x = std::move(x), narrow = std::move(narrow),
               indices = Descriptor(call.tensors[1])](const Run& run) {
                void* const found = run.scratch + aligned(bytes);
                check(cnnlTopKTensor_v3(run.handle, x, run.data[2], k, kAlongRows, /*largest=*/true,
                                        /*sorted=*/true, /*stable=*/true, run.scratch, bytes, x,
                                        run.data[0], narrow, found),
                      "sort");
                return cnnlCastDataType(run.handle, narrow, found, CNNL_CAST_INT32_TO_INT64,
                                        indices, run.data[1]);
              });
}

}  // namespace hotops::cambricon
