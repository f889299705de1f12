// The C functions through which tests/support/emulator.py drives the emulator.

#include <utility>

#include "launch.h"
#include "state.h"
#include "streams.h"

using namespace emulator;

#pragma GCC visibility push(default)
extern "C" {

const char* emulator_describe(Status status) { return describe(status); }
Status emulator_take_last_error() { return take_last_error(); }
const Traits* emulator_traits() { return &kTraits; }

int emulator_current_device() { return current_device(); }
Status emulator_set_device(int device) { return set_device(device); }
Status emulator_synchronize_device() { return synchronize_device(); }

Status emulator_allocate(void** address, size_t bytes) { return allocate(address, bytes); }
Status emulator_release(void* address) { return release(address); }
Status emulator_allocate_in_stream(void** address, size_t bytes, void* stream) {
  return allocate_in_stream(address, bytes, stream);
}
Status emulator_release_in_stream(void* address, void* stream) {
  return release_in_stream(address, stream);
}
Status emulator_copy(void* to, const void* from, size_t bytes, void* stream) {
  return copy(to, from, bytes, CopyKind::kInferred, stream);
}

Status emulator_create_stream(void** stream, size_t blocking) {
  return create_stream(stream, blocking);
}
Status emulator_destroy_stream(void* stream) { return destroy_stream(stream); }
Status emulator_synchronize_stream(void* stream) { return synchronize_stream(stream); }

Status emulator_create_event(void** event) { return create_event(event); }
Status emulator_destroy_event(void* event) { return destroy_event(event); }
Status emulator_record_event(void* event, void* stream) { return record_event(event, stream); }
Status emulator_wait_for_event(void* stream, void* event) { return wait_for_event(stream, event); }

Status emulator_begin_capture(void* stream, CaptureMode mode) {
  return begin_capture(stream, mode);
}
Status emulator_end_capture(void** graph, void* stream) { return end_capture(stream, graph); }
Status emulator_launch_graph(void* graph, void* stream) { return launch_graph(graph, stream); }
Status emulator_destroy_graph(void* graph) { return destroy_graph(graph); }

void emulator_fail(Failure kind, int countdown) {
  const std::lock_guard lock(state().mutex);
  state().countdowns[static_cast<int>(kind)] = countdown;
}

void emulator_counters(Counters* counters, int device) {
  const std::lock_guard lock(state().mutex);
  *counters = state().counters[device];
}

Status emulator_stream_launches(int64_t* launches, void* handle) {
  return api_call([&] {
    const Stream* stream = find_stream(handle);
    if (stream == nullptr) return Status::kInvalidHandle;
    *launches = stream->launches;
    return Status::kSuccess;
  });
}

// Runs all queued work, and forgets failures that were asked for. Returns the faults since the last
// call, which stay valid until the next.
const char* emulator_settle() {
  static std::string faults;
  const std::lock_guard lock(state().mutex);
  for (int device = 0; device < kDevices; ++device) drain(device);
  for (int& countdown : state().countdowns) countdown = 0;
  restart_thread_orders();
  take_last_error();
  faults = std::exchange(state().fault_log, "");
  return faults.c_str();
}

}  // extern "C"
#pragma GCC visibility pop
