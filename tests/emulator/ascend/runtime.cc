#include <acl/acl.h>

#include <atomic>
#include <cstdio>
#include <utility>

#include "emulator/graph_objects.h"
#include "emulator/traits.h"
#include "status.h"

namespace emulator::ascend {
namespace {

std::atomic<bool> is_initialized;
thread_local bool has_context = false;
// Plain data, since a thread's destructors may still call the runtime.
thread_local char recent_text[512];
thread_local bool has_recent_text = false;

aclError check_initialized() {
  return is_initialized ? ACL_SUCCESS : refuse(ACL_ERROR_UNINITIALIZE, "aclInit must come first");
}

template <class Call>
aclError in_context(Call call) {
  const aclError status = check_context();
  return status != ACL_SUCCESS ? status : translate(call());
}

}  // namespace

aclError refuse(aclError code, const std::string& text) {
  std::snprintf(recent_text, sizeof recent_text, "%s", text.c_str());
  has_recent_text = true;
  return code;
}

aclError translate(Status status) {
  if (status == Status::kSuccess) return ACL_SUCCESS;
  take_last_error();
  const bool is_full = status == Status::kOutOfMemory;
  return refuse(is_full ? ACL_ERROR_RT_MEMORY_ALLOCATION : ACL_ERROR_RT_PARAM_INVALID,
                describe(status));
}

aclError check_context() {
  // A test may have chosen one through the emulator's own controls.
  if (has_context || current_device() != 0) return ACL_SUCCESS;
  return refuse(ACL_ERROR_RT_CONTEXT_NULL, "this thread has no context");
}

}  // namespace emulator::ascend

using namespace emulator;
using namespace emulator::ascend;

aclError aclInit(const char*) {
  return is_initialized.exchange(true) ? ACL_ERROR_REPEAT_INITIALIZE : ACL_SUCCESS;
}

const char* aclGetRecentErrMsg() {
  return std::exchange(has_recent_text, false) ? recent_text : nullptr;
}

aclError aclrtGetDeviceCount(uint32_t* count) {
  *count = kDevices;
  return check_initialized();
}

aclError aclrtGetDevice(int32_t* device) {
  return in_context([&] {
    *device = current_device();
    return Status::kSuccess;
  });
}

aclError aclrtSetDevice(int32_t device) {
  if (const aclError status = check_initialized()) return status;
  if (const aclError status = translate(set_device(device))) return status;
  has_context = true;
  return ACL_SUCCESS;
}

aclError aclrtSynchronizeDevice() { return in_context(synchronize_device); }

aclError aclrtMalloc(void** address, size_t bytes, aclrtMemMallocPolicy) {
  return in_context([&] { return bytes == 0 ? Status::kInvalidValue : allocate(address, bytes); });
}

aclError aclrtFreeWithDevSync(void* address) {
  return in_context([&] { return address ? release(address) : Status::kInvalidValue; });
}

// With pageable host memory it returns only once the copy is done, so it cannot be captured.
aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t bytes,
                          aclrtMemcpyKind kind, aclrtStream stream) {
  return in_context([&] {
    const bool is_aligned =
        (reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % 64 == 0;
    if (bytes > room || (kind == ACL_MEMCPY_DEVICE_TO_DEVICE && !is_aligned)) {
      return Status::kInvalidValue;
    }
    const Status status = copy(to, from, bytes, static_cast<CopyKind>(kind), stream);
    const bool waits = status == Status::kSuccess && kind != ACL_MEMCPY_DEVICE_TO_DEVICE;
    return waits ? synchronize_stream(stream) : status;
  });
}

aclError aclrtCreateStream(aclrtStream* stream) {
  return in_context([&] { return create_stream(stream, /*blocking=*/false); });
}

aclError aclrtDestroyStream(aclrtStream stream) { return translate(destroy_stream(stream)); }

aclError aclrtSynchronizeStream(aclrtStream stream) {
  return in_context([&] { return synchronize_stream(stream); });
}

aclError aclrtCtxGetCurrentDefaultStream(aclrtStream* stream) {
  *stream = reinterpret_cast<aclrtStream>(1);  // the emulator's name for it
  return check_context();
}

aclError aclrtCreateEventExWithFlag(aclrtEvent* event, uint32_t flags) {
  return in_context(
      [&] { return flags == ACL_EVENT_SYNC ? create_event(event) : Status::kInvalidValue; });
}

aclError aclrtDestroyEvent(aclrtEvent event) { return translate(destroy_event(event)); }

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream) {
  return in_context([&] { return record_event(event, stream); });
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus* status) {
  const Status found = query_event(event);
  if (found == Status::kNotReady) {
    take_last_error();
    *status = ACL_EVENT_RECORDED_STATUS_NOT_READY;
    return ACL_SUCCESS;
  }
  *status = ACL_EVENT_RECORDED_STATUS_COMPLETE;
  return translate(found);
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event) {
  return in_context([&] { return wait_for_event(stream, event); });
}

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode) {
  return in_context([&] { return begin_capture(stream, static_cast<CaptureMode>(mode)); });
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI* graph) {
  return in_context([&] { return end_capture(stream, graph); });
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus* status,
                                aclmdlRI* graph) {
  CaptureStatus found{};
  uint64_t id = 0;
  const aclError result = in_context([&] { return describe_capture(stream, &found, &id, graph); });
  *status = static_cast<aclmdlRICaptureStatus>(found);
  return result;
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode* mode) {
  *mode = static_cast<aclmdlRICaptureMode>(exchange_capture_mode(static_cast<CaptureMode>(*mode)));
  return ACL_SUCCESS;
}

aclError aclmdlRIExecuteAsync(aclmdlRI graph, aclrtStream stream) {
  return in_context([&] { return launch_graph(graph, stream); });
}

aclError aclmdlRIDestroy(aclmdlRI graph) { return translate(destroy_graph(graph)); }

aclError aclmdlRIDestroyRegisterCallback(aclmdlRI graph, void (*done)(void*), void* data) {
  return translate(give_to_graph(graph, {done, data}));
}
