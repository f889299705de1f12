// The steps that work along the rows of a matrix.

#include "backends/cambricon/steps.h"

namespace hotops::cambricon {
namespace {

constexpr int kAlongRows = 1;

StepPointer normalise(const Call& call) {
  const int64_t rows = call.tensors[1].shape[0];
  const Descriptor x(call.tensors[1]), weight(call.tensors[2]), saved(DType::kFloat32, {rows});
  const size_t saved_bytes = aligned(rows * sizeof(float));
  if (call.primitive == Primitive::kRmsNorm) {
    const size_t bytes = workspace_bytes(cnnlGetRmsNormOpWorkspaceSize, kAlongRows, x);
    const Owned<cnnlNormDescriptor_t, cnnlCreateNormDesc, cnnlDestroyNormDesc> how;
    return step("normalise", aligned(bytes) + saved_bytes, [=](const Run& run) {
      return cnnlRmsNormForward_v2(run.handle, kAlongRows, static_cast<float>(run.numbers[0]), how,
                                   x, run.data[1], weight, run.data[2], nullptr, run.scratch, bytes,
                                   x, run.data[0], saved, run.scratch + aligned(bytes));
    });
  }
  const size_t bytes = workspace_bytes(cnnlGetLayerNormOpWorkspaceSize, kAlongRows, x);
  return step("normalise", aligned(bytes) + 2 * saved_bytes, [=](const Run& run) {
    std::byte* const means = run.scratch + aligned(bytes);
    return cnnlLayerNormForward_v2(run.handle, nullptr, x, run.data[1], kAlongRows, weight,
                                   run.data[2], run.data[3], static_cast<float>(run.numbers[0]),
                                   run.scratch, bytes, x, run.data[0], saved, means,
                                   means + saved_bytes);
  });
}

StepPointer reduce(const Call& call, cnnlReduceOp_t operation) {
  HOTOPS_CNNL_OWNED(ReduceDescriptor) how;
  int axis = kAlongRows;
  check(cnnlSetReduceDescriptor_v2(how, &axis, 1, operation, type_of(call.tensors[1].dtype),
                                   CNNL_NOT_PROPAGATE_NAN, CNNL_REDUCE_NO_INDICES,
                                   CNNL_64BIT_INDICES, 0));
  const Descriptor out(call.tensors[0]), x(call.tensors[1]);
  const size_t bytes = workspace_bytes(cnnlGetReduceOpWorkspaceSize_v2, x, out, nullptr, how);
  return step("reduce", bytes, [=](const Run& run) {
    return cnnlReduce_v2(run.handle, how, x, run.data[1], nullptr, nullptr, run.scratch, bytes, out,
                         run.data[0], nullptr, nullptr);
  });
}

// The top k of k. Only its 32-bit indices are sure to exist.
StepPointer sort(const Call& call) {
  const Shape& shape = call.tensors[2].shape;
  const auto k = static_cast<int>(shape[1]);
  const Descriptor indices(call.tensors[1]), x(call.tensors[2]), narrow(DType::kInt32, shape);
  const size_t bytes =
      workspace_bytes(cnnlGetTopKTensorWorkspaceSize, x, k, kAlongRows, true, x, narrow);
  return step("sort", aligned(bytes) + shape.count() * sizeof(int32_t), [=](const Run& run) {
    void* const found = run.scratch + aligned(bytes);
    check(cnnlTopKTensor_v3(run.handle, x, run.data[2], k, kAlongRows, /*largest=*/true,
                            /*sorted=*/true, /*stable=*/true, run.scratch, bytes, x, run.data[0],
                            narrow, found),
          "sort");
    return cnnlCastDataType(run.handle, narrow, found, CNNL_CAST_INT32_TO_INT64, indices,
                            run.data[1]);
  });
}

}  // namespace

StepPointer plan_along_rows(const Call& call) {
  const Tensor& out = call.tensors[0];
  switch (call.primitive) {
    using enum Primitive;
    case kSoftmax: {  // it takes three axes
      const Descriptor x(out.dtype, {1, out.shape[0], out.shape[1]});
      return step("take a softmax", 0, [=](const Run& run) {
        return cnnlSoftmaxForward(run.handle, CNNL_SOFTMAX_ACCURATE,
                                  CNNL_SOFTMAX_MODE_LOW_DIMENSION, nullptr, x, run.data[1], nullptr,
                                  x, run.data[0]);
      });
    }
    case kRmsNorm:
    case kLayerNorm:
      return normalise(call);
    case kMax:
      return reduce(call, CNNL_REDUCE_MAX);
    case kSum:
      return reduce(call, CNNL_REDUCE_ADD);
    case kCumsum: {
      const Descriptor x(out);
      const size_t bytes = workspace_bytes(cnnlGetCumsumWorkspaceSize, x, kAlongRows);
      return step("accumulate", bytes, [=](const Run& run) {
        return cnnlCumsum_v2(run.handle, x, run.data[1], kAlongRows, /*exclusive=*/false,
                             /*reverse=*/false, CNNL_NOT_PROPAGATE_NAN, x, run.data[0], run.scratch,
                             bytes);
      });
    }
    case kSort:
      return sort(call);
    default:
      return nullptr;
  }
}

}  // namespace hotops::cambricon
