#include "call.h"

#include <algorithm>
#include <cstdio>
#include <thread>

#include "emulator/work.h"
#include "queues.h"

// A handle belongs to one device, and its queue to the thread that set it.
struct cnnlContext {
  int device;
  void* stream = nullptr;
  std::thread::id thread = {};
};

namespace emulator::cambricon {
namespace {

constexpr int kMaxRank = 8;

struct Refusal {
  cnnlStatus_t status;
  const char* rule;
};

struct TensorDescriptor : Object {
  std::optional<Tensor> tensor;
};

}  // namespace

Type type_of(cnnlDataType_t dtype) {
  constexpr Type kTypes[] = {kBool,  kUInt8,   kInt8,     kInt16,   kInt32,
                             kInt64, kFloat16, kBFloat16, kFloat32, kFloat64};
  require(dtype >= CNNL_DTYPE_BOOL && dtype <= CNNL_DTYPE_DOUBLE, "a dtype must be valid");
  return kTypes[dtype - CNNL_DTYPE_BOOL];
}

void require(bool holds, const char* rule) {
  if (!holds) throw Refusal{CNNL_STATUS_BAD_PARAM, rule};
}

void require_type(const Tensor& tensor, Types allowed) {
  require(std::ranges::count(allowed, tensor.type) > 0, "the dtype must be one that it takes");
}

void require_alike(const Tensor& a, const Tensor& b) {
  require(a.type == b.type && a.shape == b.shape, "dtypes and shapes must agree");
}

void require_axis(const Tensor& tensor, int axis) {
  require(axis >= 0 && axis < tensor.rank(), "the axis must exist");
}

cnnlStatus_t answer(const std::function<void()>& body, std::source_location caller) try {
  body();
  return CNNL_STATUS_SUCCESS;
} catch (const Refusal& refusal) {
  std::fprintf(stderr, "emulated CNNL: %s, in %s\n", refusal.rule, caller.function_name());
  return refusal.status;
}

Tensor described(cnnlTensorDescriptor_t descriptor) {
  const std::optional<Tensor> tensor = live<TensorDescriptor>(descriptor)->tensor;
  require(tensor.has_value(), "a descriptor must be set");
  return *tensor;
}

size_t workspace_for(const Tensor& tensor) {
  return 64 + std::min<size_t>(tensor.count() * size_of(tensor.type), 4096);
}

cnnlStatus_t tell_workspace(cnnlHandle_t handle, cnnlTensorDescriptor_t sized_by, size_t* size) {
  return answer([&] {
    require_handle(handle);
    *size = workspace_for(described(sized_by));
  });
}

void require_handle(cnnlHandle_t handle) {
  require(handle != nullptr && handle->device == current_device(),
          "the handle must be of the current device");
}

Call::Call(cnnlHandle_t handle) {
  require_handle(handle);
  require(handle->thread == std::this_thread::get_id(), "this thread must have set the queue");
  stream_ = handle->stream;
}

Tensor Call::tensor(cnnlTensorDescriptor_t descriptor, const void* data) {
  const Tensor found = described(descriptor).at(data);
  used_.push_back(find_object(descriptor));
  require(is_on_device(found), "a tensor must be aligned, and lie on the current device");
  return found;
}

Tensor Call::strided_input(cnnlTensorDescriptor_t descriptor, const void* data) {
  return tensors_.emplace_back(tensor(descriptor, data));
}

Tensor Call::input(cnnlTensorDescriptor_t descriptor, const void* data) {
  const Tensor found = strided_input(descriptor, data);
  require(found.is_dense(), "a tensor must be dense");
  return found;
}

Tensor Call::strided_output(cnnlTensorDescriptor_t descriptor, void* data) {
  const Tensor found = tensor(descriptor, data);
  require(!found.repeats_elements(), "an output must not repeat an element");
  for (const Tensor& other : tensors_) {
    require(!overlap(found, other) || (is_in_place_ && coincide(found, other)),
            "an output must not overlap another tensor");
  }
  return tensors_.emplace_back(found);
}

Tensor Call::output(cnnlTensorDescriptor_t descriptor, void* data) {
  const Tensor found = strided_output(descriptor, data);
  require(found.is_dense(), "a tensor must be dense");
  return found;
}

void Call::workspace(void* address, size_t bytes, size_t needed) {
  require(bytes >= needed, "the workspace must be as large as was asked");
  const Tensor memory{kUInt8, {static_cast<int64_t>(bytes)}, {1}, address};
  require(is_on_device(memory), "the workspace must lie on the current device");
  for (const Tensor& other : tensors_) {
    require(!overlap(memory, other), "the workspace must not overlap a tensor");
  }
  workspace_ = address;
  workspace_bytes_ = bytes;
}

void Call::launch(std::function<void()> work) {
  const Status status =
      enqueue(stream_, [work, used = used_, address = workspace_, bytes = workspace_bytes_] {
        if (std::ranges::any_of(used, &std::weak_ptr<Object>::expired)) {
          fault(Status::kLaunchFailure, "a descriptor was destroyed before its work was done");
        }
        scribble(address, bytes);
        work();
      });
  if (status != Status::kSuccess) throw Refusal{CNNL_STATUS_EXECUTION_FAILED, describe(status)};
}

}  // namespace emulator::cambricon

using namespace emulator;
using namespace emulator::cambricon;

const char* cnnlGetErrorString(cnnlStatus_t status) {
  constexpr const char* kNames[] = {"CNNL_STATUS_SUCCESS",          "CNNL_STATUS_NOT_INITIALIZED",
                                    "CNNL_STATUS_ALLOC_FAILED",     "CNNL_STATUS_BAD_PARAM",
                                    "CNNL_STATUS_EXECUTION_FAILED", "CNNL_STATUS_NOT_SUPPORTED"};
  return kNames[status];
}

cnnlStatus_t cnnlCreate(cnnlHandle_t* handle) {
  // A real one may allocate, which a capture does not allow. Tests see that as an allocation.
  void* resources = nullptr;
  if (const Status status = allocate(&resources, 256); status != Status::kSuccess) {
    return status == Status::kOutOfMemory ? CNNL_STATUS_ALLOC_FAILED : CNNL_STATUS_NOT_INITIALIZED;
  }
  *handle = new cnnlContext{current_device()};
  return CNNL_STATUS_SUCCESS;
}

cnnlStatus_t cnnlSetQueue(cnnlHandle_t handle, cnrtQueue_t queue) {
  return answer([&] {
    require_handle(handle);
    handle->stream = stream_of(queue);
    handle->thread = std::this_thread::get_id();
  });
}

EMULATED_LIFETIME(TensorDescriptor, cnnlTensorDescriptor_t, TensorDescriptor)

cnnlStatus_t cnnlSetTensorDescriptorEx_v2(cnnlTensorDescriptor_t desc, cnnlTensorLayout_t,
                                          cnnlDataType_t dtype, int rank, const int64_t* shape,
                                          const int64_t* strides) {
  return answer([&] {
    require(rank >= 1 && rank <= kMaxRank, "a tensor must have 1 to 8 axes");
    const Tensor tensor{type_of(dtype), {shape, shape + rank}, {strides, strides + rank}};
    require(std::ranges::min(tensor.shape) > 0, "a tensor must have elements");
    require(std::ranges::min(tensor.strides) >= 0, "a stride must not be negative");
    live<TensorDescriptor>(desc)->tensor = tensor;
  });
}
