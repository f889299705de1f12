#include "call.h"

using namespace emulator::cambricon;

namespace {

// `slices` is `whole` with one slice along the axis for each index.
void require_slices(const Tensor& slices, const Tensor& whole, int axis, const Tensor& index) {
  require_axis(whole, axis);
  require(index.rank() == 1, "indices must have one axis");
  require_alike(slices, whole.sliced(axis, 0, index.count()));
}

}  // namespace

cnnlStatus_t cnnlGetCopyWorkspaceSize(cnnlHandle_t handle, cnnlTensorDescriptor_t,
                                      cnnlTensorDescriptor_t y, size_t* size) {
  return tell_workspace(handle, y, size);
}

cnnlStatus_t cnnlCopy_v2(cnnlHandle_t handle, EMULATED_IN(x), EMULATED_OUT(y), EMULATED_WORKSPACE) {
  return answer([&] {
    Call call(handle);
    const Tensor from = call.strided_input(x_desc, x), to = call.strided_output(y_desc, y);
    require_alike(to, from);
    call.workspace(workspace, workspace_size, workspace_for(to));
    call.launch([=] { copy(to, from); });
  });
}

cnnlStatus_t cnnlCastDataType(cnnlHandle_t handle, EMULATED_IN(x), cnnlCastDataType_t cast,
                              EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor from = call.input(x_desc, x), to = call.output(y_desc, y);
    require(from.type == type_of(static_cast<cnnlDataType_t>(cast / 16)) &&
                to.type == type_of(static_cast<cnnlDataType_t>(cast % 16)) &&
                from.shape == to.shape,
            "the tensors must be those of the cast");
    call.launch([=] { copy(to, from); });
  });
}

cnnlStatus_t cnnlFill_v3(cnnlHandle_t handle, cnnlPointerMode_t, const void* value,
                         EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor out = call.output(y_desc, y);
    call.launch([=, number = read_number(value, out.type)] { fill(out, number); });
  });
}

cnnlStatus_t cnnlArange_v3(cnnlHandle_t handle, const void* start, const void* step,
                           EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor out = call.output(y_desc, y);
    require_type(out, {kInt32, kFloat32});
    require(out.count() <= INT32_MAX, "a range must be shorter than 2^31");
    call.launch([=, first = read_number(start, out.type), increment = read_number(step, out.type)] {
      arange(out, first, increment);
    });
  });
}

cnnlStatus_t cnnlIndexSelect(cnnlHandle_t handle, int axis, EMULATED_IN(x), EMULATED_IN(index),
                             EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor table = call.input(x_desc, x), indices = call.input(index_desc, index);
    const Tensor out = call.output(y_desc, y);
    require_type(indices, {kInt32, kInt64});
    require_slices(out, table, axis, indices);
    call.launch([=] { index_select(out, table, axis, indices); });
  });
}

cnnlStatus_t cnnlGetIndexCopyWorkspaceSize_v2(cnnlHandle_t handle, int axis,
                                              cnnlTensorDescriptor_t x,
                                              cnnlTensorDescriptor_t source,
                                              cnnlTensorDescriptor_t index,
                                              cnnlTensorDescriptor_t y, size_t* size) {
  return answer([&] {
    require_handle(handle);
    require_alike(described(y), described(x));
    require_slices(described(source), described(y), axis, described(index));
    *size = workspace_for(described(index));
  });
}

cnnlStatus_t cnnlIndexCopy(cnnlHandle_t handle, int axis, bool deterministic, EMULATED_IN(x),
                           EMULATED_IN(source), EMULATED_IN(index), EMULATED_WORKSPACE,
                           EMULATED_OUT(y)) {
  return answer([&] {
    Call call(handle);
    const Tensor from = call.input(source_desc, source), indices = call.input(index_desc, index);
    const Tensor table = call.output(y_desc, y);
    require(x == y && deterministic, "it must be in place, and deterministic");
    require_alike(table, described(x_desc));
    require_type(indices, {kInt64});
    require_slices(from, table, axis, indices);
    call.workspace(workspace, workspace_size, workspace_for(indices));
    call.launch([=] { index_copy(table, from, axis, indices); });
  });
}
