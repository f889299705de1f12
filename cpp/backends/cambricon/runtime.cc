#include "backends/device/runtime.h"

#include <cnrt.h>

#include <atomic>

#include "backends/cambricon/late_release.h"
#include "backends/device/capture.h"
#include "core/failure.h"

namespace hotops::device {
namespace {

cnrtQueue_t queue(void* stream) { return static_cast<cnrtQueue_t>(stream); }
cnrtNotifier_t notifier(void* event) { return static_cast<cnrtNotifier_t>(event); }

// The runtime keeps an error until it is read, and torch_mlu would raise it as its own.
void forget(cnrtRet_t status) {
  if (status != cnrtSuccess) static_cast<void>(cnrtGetLastError());
}

std::string describe(cnrtRet_t status, const std::string& action) {
  forget(status);
  return join({"the cambricon back end could not ", action, ": ", cnrtGetErrorStr(status)});
}

void check(cnrtRet_t status, const char* action) {
  if (status != cnrtSuccess) throw Error(ErrorKind::kRuntime, describe(status, action));
}

int exchange_capture_mode(int mode) {
  auto exchanged = static_cast<cnrtQueueCaptureMode>(mode);
  forget(cnrtThreadExchangeQueueCaptureMode(&exchanged));
  return exchanged;
}

}  // namespace

const Vendor& vendor() {
  static constexpr Vendor described{"cambricon", "mlu", kDLExtDev, kIsEmulated};
  return described;
}

int device_count() {
  static const int count = [] {
    unsigned found = 0;
    check(cnrtGetDeviceCount(&found), "find a device");
    if (found == 0) fail(ErrorKind::kRuntime, "the cambricon back end found no device");
    return static_cast<int>(found);
  }();
  return count;
}

int current_device() {
  int device = 0;
  check(cnrtGetDevice(&device), "read the current device");
  return device;
}

DeviceScope::DeviceScope(int device) {
  const int current = current_device();
  // A new thread has device 0 but no context, which CNNL needs and only SetDevice is sure to bind.
  thread_local bool has_context = false;
  if (current == device && has_context) return;
  check(cnrtSetDevice(device), "switch to the tensors' device");
  has_context = true;
  if (current != device) restored_ = current;
}

DeviceScope::~DeviceScope() {
  if (restored_ >= 0) forget(cnrtSetDevice(restored_));
}

std::byte* allocate(int64_t bytes) {
  const BesideCapture beside;
  void* memory = nullptr;
  const cnrtRet_t status = cnrtMalloc(&memory, bytes);
  if (status == cnrtSuccess) return static_cast<std::byte*>(memory);
  const std::string message = describe(status, join({"allocate ", bytes, " bytes"}));
  // The driver's own lack of memory arrives as a failed call of the driver.
  if (status == cnrtErrorNoMem || status == cnrtErrorCndrvFuncCall) throw OutOfMemory(message);
  throw Error(ErrorKind::kRuntime, message);
}

void release(std::byte* memory) noexcept { cambricon::release_after_wait(memory); }

bool has_ordered_allocator() { return false; }
std::byte* allocate(int64_t bytes, void*) { return allocate(bytes); }

// Waiting for this queue alone leaves a capture on another intact.
void release(std::byte* memory, void* stream) noexcept {
  const BesideCapture beside;
  const cnrtRet_t status = cnrtQueueSync(queue(stream));
  forget(status);
  status == cnrtSuccess ? forget(cnrtFree(memory)) : release(memory);
}

void copy_bytes(void* to, const void* from, int64_t bytes, Direction direction, void* stream) {
  const auto kind = direction == Direction::kToDevice ? cnrtMemcpyHostToDev
                    : direction == Direction::kToHost ? cnrtMemcpyDevToHost
                                                      : cnrtMemcpyDevToDev;
  check(cnrtMemcpyAsync_V2(to, const_cast<void*>(from), bytes, queue(stream), kind), "copy memory");
}

bool is_capturing(void* stream) {
  auto status = cnrtQueueCaptureStatusNone;
  check(cnrtQueueIsCapturing(queue(stream), &status), "query the stream");
  return status != cnrtQueueCaptureStatusNone;
}

std::optional<Capture> capture_of(void* stream) {
  auto status = cnrtQueueCaptureStatusNone;
  uint64_t id = 0;
  cnrtTaskTopo_t tasks = nullptr;
  check(cnrtQueueGetCaptureInfo(queue(stream), &status, &id, &tasks, nullptr, nullptr),
        "query the capture");
  if (status != cnrtQueueCaptureStatusActive) refuse_spoilt_capture();
  return Capture{id, identity_of(stream), tasks};
}

void call_when_gone(const Capture& capture, void (*done)(void*), void* data) {
  constexpr unsigned kNobodyWaitsForIt = 1;
  const BesideCapture beside;
  cnrtUserObject_t object = nullptr;
  const cnrtRet_t status = cnrtUserObjectCreate(&object, data, done, 1, kNobodyWaitsForIt);
  if (status != cnrtSuccess) return forget(status);
  forget(cnrtTaskTopoAcquireUserObject(static_cast<cnrtTaskTopo_t>(capture.graph), object, 1,
                                       cnrtTaskTopoUserObjectMove));
}

void wait_for(void* stream) { check(cnrtQueueSync(queue(stream)), "wait for the stream"); }

void wait_for_device() { check(cnrtSyncDevice(), "wait for the device"); }

Event::Event(void* stream) {
  cnrtNotifier_t made;
  check(cnrtNotifierCreateWithFlags(&made, CNRT_NOTIFIER_DISABLE_TIMING_ALL), "create an event");
  const cnrtRet_t status = cnrtPlaceNotifier(made, queue(stream));
  if (status != cnrtSuccess) forget(cnrtNotifierDestroy(made));
  check(status, "record an event");
  handle_ = made;
}

Event::~Event() { forget(cnrtNotifierDestroy(notifier(handle_))); }

void Event::record(void* stream) {
  check(cnrtPlaceNotifier(notifier(handle_), queue(stream)), "record an event");
}

void Event::hold_back(void* stream) const {
  check(cnrtQueueWaitNotifier(notifier(handle_), queue(stream), 0), "order two streams");
}

bool Event::is_pending() const {
  const BesideCapture beside;
  const cnrtRet_t status = cnrtQueryNotifier(notifier(handle_));
  forget(status);
  return status == cnrtErrorNotReady;
}

uint64_t identity_of(void* stream) {
  static std::atomic<uint64_t> threads{0};
  thread_local const uint64_t own_queue = ~threads++;
  return queue(stream) == cnrtQueuePerThread ? own_queue : reinterpret_cast<uintptr_t>(stream);
}

BesideCapture::BesideCapture() : mode_(exchange_capture_mode(cnrtQueueCaptureModeRelaxed)) {}

BesideCapture::~BesideCapture() { exchange_capture_mode(mode_); }

void* create_stream() {
  cnrtQueue_t made;
  check(cnrtQueueCreate(&made), "create a stream");
  return made;
}

void destroy_stream(void* stream) noexcept { forget(cnrtQueueDestroy(queue(stream))); }

void begin_capture(void* stream) {
  cambricon::count_capture(1);
  // The thread-local mode is not supported, and the global one would fail other threads' calls.
  const cnrtRet_t status = cnrtQueueBeginCapture(queue(stream), cnrtQueueCaptureModeRelaxed);
  if (status != cnrtSuccess) cambricon::count_capture(-1);
  check(status, "begin a capture");
}

void* end_capture(void* stream) {
  cnrtTaskTopo_t tasks = nullptr;
  const cnrtRet_t ended = cnrtQueueEndCapture(queue(stream), &tasks);
  cambricon::count_capture(-1);
  check(ended, "end a capture");
  const BesideCapture beside;
  cnrtTaskTopoEntity_t graph = nullptr;
  const cnrtRet_t status = cnrtTaskTopoInstantiate(&graph, tasks, nullptr, nullptr, 0);
  forget(cnrtTaskTopoDestroy(tasks));
  check(status, "instantiate a graph");
  return graph;
}

void launch_graph(void* graph, void* stream) {
  check(cnrtTaskTopoEntityInvoke(static_cast<cnrtTaskTopoEntity_t>(graph), queue(stream)),
        "launch a graph");
}

void destroy_graph(void* graph) noexcept {
  forget(cnrtTaskTopoEntityDestroy(static_cast<cnrtTaskTopoEntity_t>(graph)));
}

}  // namespace hotops::device
