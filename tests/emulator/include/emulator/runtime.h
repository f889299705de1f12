#pragma once

// The runtime calls that every vendor has. A vendor's header defines EMULATED(name), which adds its
// prefix, and EMULATED_PROPERTIES, the name of its struct of device properties.

#include <cstddef>

#include "emulator/calls.h"
#include "emulator/traits.h"

enum EMULATED(Error_t) : int {
  EMULATED(Success) = 0,
  EMULATED(ErrorInvalidValue) = 1,
  EMULATED(ErrorMemoryAllocation) = 2,
  EMULATED(ErrorNotReady) = 600,
};

enum EMULATED(MemcpyKind) {
  EMULATED(MemcpyHostToHost),
  EMULATED(MemcpyHostToDevice),
  EMULATED(MemcpyDeviceToHost),
  EMULATED(MemcpyDeviceToDevice),
  EMULATED(MemcpyDefault),
};

enum EMULATED(StreamCaptureMode) {
  EMULATED(StreamCaptureModeGlobal),
  EMULATED(StreamCaptureModeThreadLocal),
  EMULATED(StreamCaptureModeRelaxed),
};

enum EMULATED(StreamCaptureStatus) {
  EMULATED(StreamCaptureStatusNone),
  EMULATED(StreamCaptureStatusActive),
  EMULATED(StreamCaptureStatusInvalidated),
};

using EMULATED(Stream_t) = struct EMULATED(OpaqueStream) *;
using EMULATED(Event_t) = struct EMULATED(OpaqueEvent) *;
using EMULATED(Graph_t) = struct EMULATED(OpaqueGraph) *;
using EMULATED(GraphExec_t) = struct EMULATED(OpaqueGraphExec) *;

constexpr unsigned EMULATED(EventDisableTiming) = 2;
constexpr unsigned EMULATED(StreamNonBlocking) = 1;

struct EMULATED_PROPERTIES {
  int multiProcessorCount;
  int warpSize;
  int maxThreadsPerBlock;
  int maxGridSize[3];
  size_t sharedMemPerBlock;
  int major;
  int minor;
#ifdef EMULATED_SHARED_ON_REQUEST
  size_t sharedMemPerBlockOptin;
#endif
#ifdef EMULATED_DEVICE_WITHOUT_POOLS
  int memoryPoolsSupported;
#endif
};

namespace emulator {

using Error = EMULATED(Error_t);
using StreamHandle = EMULATED(Stream_t);
using EventHandle = EMULATED(Event_t);

inline Error error_of(Status status) { return static_cast<Error>(status); }

}  // namespace emulator

inline emulator::Error EMULATED(GetLastError)() {
  return emulator::error_of(emulator::take_last_error());
}

inline const char* EMULATED(GetErrorString)(emulator::Error error) {
  return emulator::describe(static_cast<emulator::Status>(error));
}

inline emulator::Error EMULATED(GetDeviceCount)(int* count) {
  *count = emulator::kDevices;
  return EMULATED(Success);
}

inline emulator::Error EMULATED(GetDevice)(int* device) {
  *device = emulator::current_device();
  return EMULATED(Success);
}

inline emulator::Error EMULATED(SetDevice)(int device) {
  return emulator::error_of(emulator::set_device(device));
}

inline emulator::Error EMULATED(GetDeviceProperties)(EMULATED_PROPERTIES* properties, int device) {
  using emulator::kTraits;
  *properties = {};
  properties->multiProcessorCount = kTraits.multiprocessors;
  properties->warpSize = kTraits.warp_size;
  properties->maxThreadsPerBlock = emulator::kMaxThreads;
  properties->maxGridSize[0] = kTraits.max_blocks;
  properties->maxGridSize[1] = properties->maxGridSize[2] = 1;
  properties->sharedMemPerBlock = kTraits.shared_bytes;
  properties->major = kTraits.major;
#ifdef EMULATED_SHARED_ON_REQUEST
  properties->sharedMemPerBlockOptin = kTraits.shared_bytes_on_request;
#endif
#ifdef EMULATED_DEVICE_WITHOUT_POOLS
  properties->memoryPoolsSupported = device != EMULATED_DEVICE_WITHOUT_POOLS;
#endif
  return emulator::error_of(emulator::check_device(device));
}

inline emulator::Error EMULATED(DeviceSynchronize)() {
  return emulator::error_of(emulator::synchronize_device());
}

inline emulator::Error EMULATED(Malloc)(void** address, size_t bytes) {
  return emulator::error_of(emulator::allocate(address, bytes));
}

inline emulator::Error EMULATED(Free)(void* address) {
  return emulator::error_of(emulator::release(address));
}

#ifndef EMULATED_NO_STREAM_ALLOCATOR
inline emulator::Error EMULATED(MallocAsync)(void** address, size_t bytes,
                                             emulator::StreamHandle stream) {
#ifdef EMULATED_DEVICE_WITHOUT_POOLS
  if (emulator::current_device() == EMULATED_DEVICE_WITHOUT_POOLS) {
    return emulator::error_of(emulator::Status::kNotSupported);
  }
#endif
  return emulator::error_of(emulator::allocate_in_stream(address, bytes, stream));
}

inline emulator::Error EMULATED(FreeAsync)(void* address, emulator::StreamHandle stream) {
  return emulator::error_of(emulator::release_in_stream(address, stream));
}
#endif

inline emulator::Error EMULATED(MemcpyAsync)(void* to, const void* from, size_t bytes,
                                             EMULATED(MemcpyKind) kind,
                                             emulator::StreamHandle stream) {
  return emulator::error_of(
      emulator::copy(to, from, bytes, static_cast<emulator::CopyKind>(kind), stream));
}

inline emulator::Error EMULATED(MemsetAsync)(void* to, int value, size_t bytes,
                                             emulator::StreamHandle stream) {
  return emulator::error_of(emulator::set_bytes(to, value, bytes, stream));
}

inline emulator::Error EMULATED(StreamCreateWithFlags)(emulator::StreamHandle* stream,
                                                       unsigned flags) {
  void* created = nullptr;
  const emulator::Status result =
      emulator::create_stream(&created, flags != EMULATED(StreamNonBlocking));
  *stream = static_cast<emulator::StreamHandle>(created);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(StreamDestroy)(emulator::StreamHandle stream) {
  return emulator::error_of(emulator::destroy_stream(stream));
}

inline emulator::Error EMULATED(StreamSynchronize)(emulator::StreamHandle stream) {
  return emulator::error_of(emulator::synchronize_stream(stream));
}

inline emulator::Error EMULATED(StreamIsCapturing)(emulator::StreamHandle stream,
                                                   EMULATED(StreamCaptureStatus) * status) {
  emulator::CaptureStatus found{};
  const emulator::Status result = emulator::capture_status(stream, &found);
  *status = static_cast<EMULATED(StreamCaptureStatus)>(found);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(ThreadExchangeStreamCaptureMode)(EMULATED(StreamCaptureMode) *
                                                                 mode) {
  *mode = static_cast<EMULATED(StreamCaptureMode)>(
      emulator::exchange_capture_mode(static_cast<emulator::CaptureMode>(*mode)));
  return EMULATED(Success);
}

inline emulator::Error EMULATED(StreamBeginCapture)(emulator::StreamHandle stream,
                                                    EMULATED(StreamCaptureMode) mode) {
  return emulator::error_of(
      emulator::begin_capture(stream, static_cast<emulator::CaptureMode>(mode)));
}

inline emulator::Error EMULATED(StreamEndCapture)(emulator::StreamHandle stream,
                                                  EMULATED(Graph_t) * graph) {
  void* captured = nullptr;
  const emulator::Status result = emulator::end_capture(stream, &captured);
  *graph = static_cast<EMULATED(Graph_t)>(captured);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(GraphInstantiate)(EMULATED(GraphExec_t) * launchable,
                                                  EMULATED(Graph_t) graph,
#ifdef EMULATED_INSTANTIATION_LOG
                                                  void** /*failed_node*/, char* /*log*/,
#endif
                                                  size_t /*flags or log_size*/) {
  void* shared = nullptr;
  const emulator::Status result = emulator::share_graph(&shared, graph);
  *launchable = static_cast<EMULATED(GraphExec_t)>(shared);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(GraphLaunch)(EMULATED(GraphExec_t) graph,
                                             emulator::StreamHandle stream) {
  return emulator::error_of(emulator::launch_graph(graph, stream));
}

inline emulator::Error EMULATED(GraphDestroy)(EMULATED(Graph_t) graph) {
  return emulator::error_of(emulator::destroy_graph(graph));
}

inline emulator::Error EMULATED(GraphExecDestroy)(EMULATED(GraphExec_t) graph) {
  return emulator::error_of(emulator::destroy_graph(graph));
}

inline emulator::Error EMULATED(EventCreateWithFlags)(emulator::EventHandle* event, unsigned) {
  void* created = nullptr;
  const emulator::Status result = emulator::create_event(&created);
  *event = static_cast<emulator::EventHandle>(created);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(EventQuery)(emulator::EventHandle event) {
  return emulator::error_of(emulator::query_event(event));
}

inline emulator::Error EMULATED(EventDestroy)(emulator::EventHandle event) {
  return emulator::error_of(emulator::destroy_event(event));
}

inline emulator::Error EMULATED(EventRecord)(emulator::EventHandle event,
                                             emulator::StreamHandle stream) {
  return emulator::error_of(emulator::record_event(event, stream));
}

inline emulator::Error EMULATED(StreamWaitEvent)(emulator::StreamHandle stream,
                                                 emulator::EventHandle event, unsigned /*flags*/) {
  return emulator::error_of(emulator::wait_for_event(stream, event));
}
