#include "backends/simt/runtime.h"

#include <atomic>
#include <mutex>
#include <vector>

#include "backends/device/capture.h"
#include "core/failure.h"
#include "vendor_runtime.h"

// A vendor has it if its runtime names a capture, and lets a graph own an object.
#if __has_include("vendor_capture.h")
#include "vendor_capture.h"
#define HOTOPS_NAMES_CAPTURES 1
#else
#define HOTOPS_NAMES_CAPTURES 0
#endif

namespace hotops::device {
namespace {

using simt::DeviceLimits;
using simt::DeviceProperties;

using Status = HOTOPS_RUNTIME(Error_t);
using EventHandle = HOTOPS_RUNTIME(Event_t);
using GraphHandle = HOTOPS_RUNTIME(GraphExec_t);
using CaptureMode = HOTOPS_RUNTIME(StreamCaptureMode);

HOTOPS_RUNTIME(Stream_t) handle(void* stream) {
  return static_cast<HOTOPS_RUNTIME(Stream_t)>(stream);
}

// The runtime keeps an error until it is read, and the next launch would be blamed for it.
void forget(Status status) {
  if (status != HOTOPS_RUNTIME(Success)) static_cast<void>(HOTOPS_RUNTIME(GetLastError)());
}

[[noreturn, gnu::cold]] void raise(Status status, const std::string& action) {
  forget(status);
  const std::string message = join({"the ", vendor().name, " back end could not ", action, ": ",
                                    HOTOPS_RUNTIME(GetErrorString)(status)});
  if (status == HOTOPS_RUNTIME(ErrorMemoryAllocation)) throw OutOfMemory(message);
  throw Error(ErrorKind::kRuntime, message);
}

void check(Status status, const char* action) {
  if (status != HOTOPS_RUNTIME(Success)) raise(status, action);
}

std::byte* allocated(Status status, void* memory, int64_t bytes) {
  if (status != HOTOPS_RUNTIME(Success)) raise(status, join({"allocate ", bytes, " bytes"}));
  return static_cast<std::byte*>(memory);
}

int exchange_capture_mode(int mode) {
  auto exchanged = static_cast<CaptureMode>(mode);
  // Null where the vendor's header declares it weak and its library is too old.
  if (auto exchange = &HOTOPS_RUNTIME(ThreadExchangeStreamCaptureMode); exchange != nullptr) {
    forget(exchange(&exchanged));
  }
  return exchanged;
}

uint64_t identity_by_handle(void* stream) {
  constexpr uintptr_t kOfThisThread = 2;
  static std::atomic<uint64_t> threads{0};
  thread_local const uint64_t own_stream = ~threads++;
  const auto number = reinterpret_cast<uintptr_t>(stream);
  return number == kOfThisThread ? own_stream : number;
}

// Some virtual GPUs have none. Not every vendor says.
bool has_memory_pools(const auto& properties) {
  if constexpr (requires { properties.memoryPoolsSupported; })
    return properties.memoryPoolsSupported;
  return true;
}

DeviceLimits query_limits(int device) {
  DeviceProperties found;
  check(HOTOPS_RUNTIME(GetDeviceProperties)(&found, device), "describe the device");
  return {
      .processors = found.multiProcessorCount,
      .warp = found.warpSize,
      .max_threads = found.maxThreadsPerBlock,
      .max_blocks = found.maxGridSize[0],
      .plain_shared_bytes = static_cast<int>(found.sharedMemPerBlock),
#if HOTOPS_HAS_SHARED_MEMORY_OPT_IN
      .max_shared_bytes = static_cast<int>(found.sharedMemPerBlockOptin),
#else
      .max_shared_bytes = static_cast<int>(found.sharedMemPerBlock),
#endif
      .generation = found.major,
      .has_ordered_allocator = HOTOPS_HAS_ORDERED_ALLOCATOR && has_memory_pools(found),
  };
}

}  // namespace

const Vendor& vendor() {
  static constexpr Vendor described{HOTOPS_VENDOR_NAME, HOTOPS_DEVICE_NAME, HOTOPS_DEVICE_TYPE,
                                    kIsEmulated};
  return described;
}

int device_count() {
  static const int count = [] {
    int found = 0;
    check(HOTOPS_RUNTIME(GetDeviceCount)(&found), "find a device");
    if (found == 0) fail(ErrorKind::kRuntime, "the ", vendor().name, " back end found no device");
    return found;
  }();
  return count;
}

int current_device() {
  int device = 0;
  check(HOTOPS_RUNTIME(GetDevice)(&device), "read the current device");
  return device;
}

DeviceScope::DeviceScope(int device) {
  const int current = current_device();
  // A new thread has device 0 but no context, which BLAS needs and only SetDevice is sure to bind.
  thread_local bool has_context = false;
  if (current == device && has_context) return;
  check(HOTOPS_RUNTIME(SetDevice)(device), "switch to the tensors' device");
  has_context = true;
  if (current != device) restored_ = current;
}

DeviceScope::~DeviceScope() {
  if (restored_ >= 0) forget(HOTOPS_RUNTIME(SetDevice)(restored_));
}

std::byte* allocate(int64_t bytes) {
  const BesideCapture beside;
  void* memory = nullptr;
  const Status status = HOTOPS_RUNTIME(Malloc)(&memory, bytes);
  return allocated(status, memory, bytes);
}

void release(std::byte* memory) noexcept {
  const BesideCapture beside;
  forget(HOTOPS_RUNTIME(Free)(memory));
}

bool has_ordered_allocator() { return simt::device_limits().has_ordered_allocator; }

std::byte* allocate(int64_t bytes, [[maybe_unused]] void* stream) {
#if HOTOPS_HAS_ORDERED_ALLOCATOR
  if (has_ordered_allocator()) {
    const BesideCapture beside;
    void* memory = nullptr;
    const Status status = HOTOPS_RUNTIME(MallocAsync)(&memory, bytes, handle(stream));
    return allocated(status, memory, bytes);
  }
#endif
  return allocate(bytes);
}

void release(std::byte* memory, [[maybe_unused]] void* stream) noexcept {
#if HOTOPS_HAS_ORDERED_ALLOCATOR
  if (has_ordered_allocator()) {
    const BesideCapture beside;
    return forget(HOTOPS_RUNTIME(FreeAsync)(memory, handle(stream)));
  }
#endif
  release(memory);
}

void copy_bytes(void* to, const void* from, int64_t bytes, Direction direction, void* stream) {
  const auto kind = direction == Direction::kToDevice ? HOTOPS_RUNTIME(MemcpyHostToDevice)
                    : direction == Direction::kToHost ? HOTOPS_RUNTIME(MemcpyDeviceToHost)
                                                      : HOTOPS_RUNTIME(MemcpyDeviceToDevice);
  check(HOTOPS_RUNTIME(MemcpyAsync)(to, from, bytes, kind, handle(stream)), "copy memory");
}

bool is_capturing(void* stream) {
  auto status = HOTOPS_RUNTIME(StreamCaptureStatusNone);
  check(HOTOPS_RUNTIME(StreamIsCapturing)(handle(stream), &status), "query the stream");
  return status != HOTOPS_RUNTIME(StreamCaptureStatusNone);
}

void wait_for(void* stream) {
  check(HOTOPS_RUNTIME(StreamSynchronize)(handle(stream)), "wait for the stream");
}

void wait_for_device() { check(HOTOPS_RUNTIME(DeviceSynchronize)(), "wait for the device"); }

void* create_stream() {
  HOTOPS_RUNTIME(Stream_t) made;
  check(HOTOPS_RUNTIME(StreamCreateWithFlags)(&made, HOTOPS_RUNTIME(StreamNonBlocking)),
        "create a stream");
  return made;
}

void destroy_stream(void* stream) noexcept {
  forget(HOTOPS_RUNTIME(StreamDestroy)(handle(stream)));
}

void begin_capture(void* stream) {
  check(HOTOPS_RUNTIME(StreamBeginCapture)(handle(stream),
                                           HOTOPS_RUNTIME(StreamCaptureModeThreadLocal)),
        "begin a capture");
}

void* end_capture(void* stream) {
  HOTOPS_RUNTIME(Graph_t) captured;
  check(HOTOPS_RUNTIME(StreamEndCapture)(handle(stream), &captured), "end a capture");
  GraphHandle made;
#if HOTOPS_INSTANTIATES_WITH_LOG
  const Status status = HOTOPS_RUNTIME(GraphInstantiate)(&made, captured, nullptr, nullptr, 0);
#else
  const Status status = HOTOPS_RUNTIME(GraphInstantiate)(&made, captured, 0);
#endif
  forget(HOTOPS_RUNTIME(GraphDestroy)(captured));
  check(status, "instantiate a graph");
  return made;
}

void launch_graph(void* graph, void* stream) {
  check(HOTOPS_RUNTIME(GraphLaunch)(static_cast<GraphHandle>(graph), handle(stream)),
        "launch a graph");
}

void destroy_graph(void* graph) noexcept {
  forget(HOTOPS_RUNTIME(GraphExecDestroy)(static_cast<GraphHandle>(graph)));
}

Event::Event(void* stream) {
  EventHandle made;
  check(HOTOPS_RUNTIME(EventCreateWithFlags)(&made, HOTOPS_RUNTIME(EventDisableTiming)),
        "create an event");
  const Status status = HOTOPS_RUNTIME(EventRecord)(made, handle(stream));
  if (status != HOTOPS_RUNTIME(Success)) forget(HOTOPS_RUNTIME(EventDestroy)(made));
  check(status, "record an event");
  handle_ = made;
}

Event::~Event() { forget(HOTOPS_RUNTIME(EventDestroy)(static_cast<EventHandle>(handle_))); }

void Event::record(void* stream) {
  check(HOTOPS_RUNTIME(EventRecord)(static_cast<EventHandle>(handle_), handle(stream)),
        "record an event");
}

void Event::hold_back(void* stream) const {
  check(HOTOPS_RUNTIME(StreamWaitEvent)(handle(stream), static_cast<EventHandle>(handle_), 0),
        "order two streams");
}

bool Event::is_pending() const {
  const BesideCapture beside;
  const Status status = HOTOPS_RUNTIME(EventQuery)(static_cast<EventHandle>(handle_));
  forget(status);
  return status == HOTOPS_RUNTIME(ErrorNotReady);
}

uint64_t identity_of(void* stream) {
#if HOTOPS_HAS_STREAM_IDS
  unsigned long long id = 0;
  check(HOTOPS_RUNTIME(StreamGetId)(handle(stream), &id), "query the stream");
  return id;
#else
  return identity_by_handle(stream);
#endif
}

#if HOTOPS_NAMES_CAPTURES
std::optional<Capture> capture_of(void* stream) {
  auto status = HOTOPS_RUNTIME(StreamCaptureStatusNone);
  unsigned long long id = 0;
  HOTOPS_RUNTIME(Graph_t) graph = nullptr;
  check(simt::describe_capture(handle(stream), &status, &id, &graph), "query the capture");
  if (status != HOTOPS_RUNTIME(StreamCaptureStatusActive)) refuse_spoilt_capture();
  return Capture{id, identity_by_handle(stream), graph};
}

void call_when_gone(const Capture& capture, void (*done)(void*), void* data) {
  auto create = &HOTOPS_RUNTIME(UserObjectCreate);
  auto give = &HOTOPS_RUNTIME(GraphRetainUserObject);
  if (create == nullptr || give == nullptr) return;
  const BesideCapture beside;
  HOTOPS_RUNTIME(UserObject_t) object = nullptr;
  const Status status = create(&object, data, done, 1, HOTOPS_RUNTIME(UserObjectNoDestructorSync));
  if (status != HOTOPS_RUNTIME(Success)) return forget(status);
  forget(give(static_cast<HOTOPS_RUNTIME(Graph_t)>(capture.graph), object, 1,
              HOTOPS_RUNTIME(GraphUserObjectMove)));
}
#else
std::optional<Capture> capture_of(void*) { return std::nullopt; }
void call_when_gone(const Capture&, void (*)(void*), void*) {}
#endif

BesideCapture::BesideCapture()
    : mode_(exchange_capture_mode(HOTOPS_RUNTIME(StreamCaptureModeRelaxed))) {}

BesideCapture::~BesideCapture() { exchange_capture_mode(mode_); }

}  // namespace hotops::device

namespace hotops::simt {

const DeviceLimits& device_limits() {
  struct Known {
    std::once_flag once;
    DeviceLimits limits;
  };
  static Known* const known = new Known[device_count()];
  const int device = current_device();
  std::call_once(known[device].once, [&] { known[device].limits = query_limits(device); });
  return known[device].limits;
}

void reserve_shared_memory([[maybe_unused]] const void* kernel, [[maybe_unused]] int bytes) {
#if HOTOPS_HAS_SHARED_MEMORY_OPT_IN
  // Static shared memory counts against the plain limit too, so ask well before reaching it.
  if (bytes <= device_limits().plain_shared_bytes / 2) return;
  // The setting belongs to the kernel, so a plan that needs less must not lower it.
  struct Reservation {
    const void* kernel;
    int device, bytes;
  };
  static std::mutex mutex;
  static auto& reservations = *new std::vector<Reservation>;
  const std::scoped_lock lock(mutex);
  const int device = current_device();
  for (const Reservation& made : reservations) {
    if (made.kernel == kernel && made.device == device && made.bytes >= bytes) return;
  }
  const BesideCapture beside;
  check(HOTOPS_RUNTIME(FuncSetAttribute)(
            kernel, HOTOPS_RUNTIME(FuncAttributeMaxDynamicSharedMemorySize), bytes),
        "reserve shared memory");
  reservations.push_back({kernel, device, bytes});
#endif
}

void check_launch() { check(HOTOPS_RUNTIME(GetLastError)(), "launch a kernel"); }

}  // namespace hotops::simt
