#include "backends/cambricon/objects.h"

#include <cnrt.h>

#include "backends/device/thread_handles.h"
#include "core/failure.h"

namespace hotops::cambricon {

void raise(cnnlStatus_t status, const char* action) {
  // A launch that failed inside the library would be blamed on the next.
  static_cast<void>(cnrtGetLastError());
  const std::string message =
      join({"the cambricon back end could not ", action, ": ", cnnlGetErrorString(status)});
  if (status == CNNL_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw Error(ErrorKind::kRuntime, message);
}

cnnlHandle_t handle() {
  cnnlHandle_t& own = device::ThreadHandles<cnnlHandle_t>::of(device::current_device());
  if (own == nullptr) {
    const device::BesideCapture beside;
    cnnlHandle_t created = nullptr;
    check(cnnlCreate(&created), "start CNNL");
    own = created;
  }
  return own;
}

cnnlHandle_t handle_on(void* stream) {
  const cnnlHandle_t own = handle();
  // Every time, since a new queue may have the address of the last.
  check(cnnlSetQueue(own, static_cast<cnrtQueue_t>(stream)), "give CNNL a stream");
  return own;
}

cnnlDataType_t type_of(DType dtype) {
  switch (dtype) {
    case DType::kBool:
      return CNNL_DTYPE_BOOL;
    case DType::kUInt8:
    case DType::kFloat8E4M3:  // only moved, as bytes
    case DType::kFloat8E5M2:
      return CNNL_DTYPE_UINT8;
    case DType::kInt8:
      return CNNL_DTYPE_INT8;
    case DType::kInt16:
      return CNNL_DTYPE_INT16;
    case DType::kInt32:
      return CNNL_DTYPE_INT32;
    case DType::kInt64:
      return CNNL_DTYPE_INT64;
    case DType::kFloat16:
      return CNNL_DTYPE_HALF;
    case DType::kBFloat16:
      return CNNL_DTYPE_BFLOAT16;
    case DType::kFloat32:
      return CNNL_DTYPE_FLOAT;
    case DType::kFloat64:
      return CNNL_DTYPE_DOUBLE;
    default:
      return CNNL_DTYPE_INVALID;
  }
}

Descriptor::Descriptor(const library::Tensor& tensor) {
  Shape shape = tensor.shape, strides = tensor.strides;
  check(cnnlSetTensorDescriptorEx_v2(*this, CNNL_LAYOUT_ARRAY, type_of(tensor.dtype), shape.rank(),
                                     &shape[0], &strides[0]));
}

}  // namespace hotops::cambricon
