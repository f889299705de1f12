#pragma once

#include <cstddef>

#include "emulator/status.h"

// The runtime under no vendor's names. Each call behaves as CUDA's does, and leaves a failure as
// the thread's last error.
namespace emulator {

enum class CaptureMode { kGlobal, kThreadLocal, kRelaxed };
enum class CaptureStatus { kNone, kActive, kInvalidated };
enum class CopyKind { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kInferred };

Status take_last_error();

int current_device();
Status set_device(int device);
Status check_device(int device);
Status synchronize_device();

Status allocate(void** address, size_t bytes);
Status release(void* address);
// Unlike CUDA's, under whatever work still uses it.
Status release_at_once(void* address);
Status allocate_in_stream(void** address, size_t bytes, void* stream);
Status release_in_stream(void* address, void* stream);
Status copy(void* to, const void* from, size_t bytes, CopyKind kind, void* stream);
Status set_bytes(void* to, int value, size_t bytes, void* stream);

Status create_stream(void** stream, bool blocking);
Status destroy_stream(void* stream);
Status synchronize_stream(void* stream);
Status stream_id(void* stream, unsigned long long* id);

Status create_event(void** event);
Status destroy_event(void* event);
Status record_event(void* event, void* stream);
Status query_event(void* event);
Status wait_for_event(void* stream, void* event);

Status begin_capture(void* stream, CaptureMode mode);
Status end_capture(void* stream, void** graph);
Status capture_status(void* stream, CaptureStatus* status);
CaptureMode exchange_capture_mode(CaptureMode mode);
// Gives another handle, which is destroyed on its own. A graph can have one.
Status share_graph(void** shared, void* graph);
Status launch_graph(void* graph, void* stream);
Status destroy_graph(void* graph);

// For this kernel on the current device.
Status allow_shared_bytes(const void* kernel, int bytes);

}  // namespace emulator
