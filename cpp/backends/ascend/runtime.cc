#include "backends/device/runtime.h"

#include "backends/ascend/status.h"
#include "backends/device/capture.h"
#include "core/failure.h"

// CANN has it from 9.0 on.
extern "C" [[gnu::weak, gnu::visibility("default")]] aclError aclmdlRIDestroyRegisterCallback(
    aclmdlRI graph, void (*done)(void*), void* data);

namespace hotops::device {
namespace {

using ascend::check;
using ascend::succeeded;

int exchange_capture_mode(int mode) {
  auto exchanged = static_cast<aclmdlRICaptureMode>(mode);
  succeeded(aclmdlRICaptureThreadExchangeMode(&exchanged));
  return exchanged;
}

// It covers aclnn, whose own aclnnInit may not be called twice. torch_npu accepts being second
// too, and we never finalise, since another library may outlive us.
void initialize() {
  const aclError status = aclInit(nullptr);
  if (status != ACL_ERROR_REPEAT_INITIALIZE) check(status, "start the runtime");
  succeeded(status);
}

}  // namespace

const Vendor& vendor() {
  static constexpr Vendor described{"ascend", "npu", kDLExtDev, kIsEmulated};
  return described;
}

int device_count() {
  static const int count = [] {
    initialize();
    uint32_t found = 0;
    check(aclrtGetDeviceCount(&found), "find a device");
    if (found == 0) fail(ErrorKind::kRuntime, "the ascend back end found no device");
    return static_cast<int>(found);
  }();
  return count;
}

int current_device() {
  int32_t device = 0;
  check(aclrtGetDevice(&device), "read the current device");
  return device;
}

DeviceScope::DeviceScope(int device) {
  // A new thread has no device, and keeps ours: only a reset of the device would undo that.
  int32_t current = -1;
  if (!succeeded(aclrtGetDevice(&current))) current = -1;
  if (current == device) return;
  check(aclrtSetDevice(device), "switch to the tensors' device");
  restored_ = current;
}

DeviceScope::~DeviceScope() {
  if (restored_ >= 0) succeeded(aclrtSetDevice(restored_));
}

std::byte* allocate(int64_t bytes) {
  const BesideCapture beside;
  void* memory = nullptr;
  const aclError status = aclrtMalloc(&memory, bytes, ACL_MEM_MALLOC_HUGE_FIRST);
  if (status != ACL_SUCCESS) ascend::raise(status, join({"allocate ", bytes, " bytes"}));
  return static_cast<std::byte*>(memory);
}

// aclrtFree would not wait for the work that uses the memory.
void release(std::byte* memory) noexcept {
  const BesideCapture beside;
  if (memory != nullptr) succeeded(aclrtFreeWithDevSync(memory));
}

bool has_ordered_allocator() { return false; }
std::byte* allocate(int64_t bytes, void*) { return allocate(bytes); }
void release(std::byte* memory, void*) noexcept { release(memory); }

void copy_bytes(void* to, const void* from, int64_t bytes, Direction direction, void* stream) {
  const auto kind = direction == Direction::kToDevice ? ACL_MEMCPY_HOST_TO_DEVICE
                    : direction == Direction::kToHost ? ACL_MEMCPY_DEVICE_TO_HOST
                                                      : ACL_MEMCPY_DEVICE_TO_DEVICE;
  check(aclrtMemcpyAsync(to, bytes, from, bytes, kind, stream), "copy memory");
}

bool is_capturing(void* stream) {
  if (stream == nullptr) return false;  // the default stream cannot
  auto status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  aclmdlRI graph = nullptr;
  check(aclmdlRICaptureGetInfo(stream, &status, &graph), "query the stream");
  return status != ACL_MODEL_RI_CAPTURE_STATUS_NONE;
}

// A graph that gets the address of one that is gone may as well have its workspace.
std::optional<Capture> capture_of(void* stream) {
  auto status = ACL_MODEL_RI_CAPTURE_STATUS_NONE;
  aclmdlRI graph = nullptr;
  check(aclmdlRICaptureGetInfo(stream, &status, &graph), "query the capture");
  if (status != ACL_MODEL_RI_CAPTURE_STATUS_ACTIVE) refuse_spoilt_capture();
  return Capture{reinterpret_cast<uintptr_t>(graph), identity_of(stream), graph};
}

void call_when_gone(const Capture& capture, void (*done)(void*), void* data) {
  if (aclmdlRIDestroyRegisterCallback == nullptr) return;
  succeeded(aclmdlRIDestroyRegisterCallback(capture.graph, done, data));
}

void wait_for(void* stream) { check(aclrtSynchronizeStream(stream), "wait for the stream"); }

void wait_for_device() { check(aclrtSynchronizeDevice(), "wait for the device"); }

// Only the Ex kind may be recorded again, and there is no limit to their number.
Event::Event(void* stream) {
  check(aclrtCreateEventExWithFlag(&handle_, ACL_EVENT_SYNC), "create an event");
  try {
    record(stream);
  } catch (...) {
    succeeded(aclrtDestroyEvent(handle_));
    throw;
  }
}

Event::~Event() { succeeded(aclrtDestroyEvent(handle_)); }

void Event::record(void* stream) { check(aclrtRecordEvent(handle_, stream), "record an event"); }

void Event::hold_back(void* stream) const {
  check(aclrtStreamWaitEvent(stream, handle_), "order two streams");
}

bool Event::is_pending() const {
  const BesideCapture beside;
  auto status = ACL_EVENT_RECORDED_STATUS_COMPLETE;
  return succeeded(aclrtQueryEventStatus(handle_, &status)) &&
         status == ACL_EVENT_RECORDED_STATUS_NOT_READY;
}

// A stream must be idle before it is destroyed, so a handle that comes back has no work.
uint64_t identity_of(void* stream) {
  return reinterpret_cast<uintptr_t>(ascend::named_stream(stream));
}

void* create_stream() {
  aclrtStream stream = nullptr;
  check(aclrtCreateStream(&stream), "create a stream");
  return stream;
}

void destroy_stream(void* stream) noexcept { succeeded(aclrtDestroyStream(stream)); }

void begin_capture(void* stream) {
  check(aclmdlRICaptureBegin(stream, ACL_MODEL_RI_CAPTURE_MODE_THREAD_LOCAL), "begin a capture");
}

void* end_capture(void* stream) {
  aclmdlRI graph = nullptr;
  check(aclmdlRICaptureEnd(stream, &graph), "end a capture");
  return graph;
}

void launch_graph(void* graph, void* stream) {
  check(aclmdlRIExecuteAsync(graph, ascend::named_stream(stream)), "launch a graph");
}

void destroy_graph(void* graph) noexcept { succeeded(aclmdlRIDestroy(graph)); }

BesideCapture::BesideCapture() : mode_(exchange_capture_mode(ACL_MODEL_RI_CAPTURE_MODE_RELAXED)) {}

BesideCapture::~BesideCapture() { exchange_capture_mode(mode_); }

}  // namespace hotops::device
