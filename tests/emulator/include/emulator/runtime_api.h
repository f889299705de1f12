#pragma once

// The calls that only some vendors have. Their header has included runtime.h, and defined
// EMULATED_CAPTURE_INFO as its name for the first.

#include "emulator/graph_objects.h"

using EMULATED(UserObject_t) = emulator::UserObject*;

constexpr unsigned EMULATED(UserObjectNoDestructorSync) = 1;
constexpr unsigned EMULATED(GraphUserObjectMove) = 1;

inline emulator::Error EMULATED_CAPTURE_INFO(emulator::StreamHandle stream,
                                             EMULATED(StreamCaptureStatus) * status,
                                             unsigned long long* id, EMULATED(Graph_t) * graph,
                                             void* /*dependencies*/ = nullptr,
                                             size_t* /*count*/ = nullptr) {
  emulator::CaptureStatus found{};
  uint64_t number = 0;
  void* captured = nullptr;
  const emulator::Status result = emulator::describe_capture(stream, &found, &number, &captured);
  *status = static_cast<EMULATED(StreamCaptureStatus)>(found);
  *id = number;
  *graph = static_cast<EMULATED(Graph_t)>(captured);
  return emulator::error_of(result);
}

inline emulator::Error EMULATED(UserObjectCreate)(EMULATED(UserObject_t) * object, void* data,
                                                  void (*destroy)(void*), unsigned references,
                                                  unsigned flags) {
  if (references != 1 || flags != 1) return EMULATED(ErrorInvalidValue);
  *object = new emulator::UserObject{destroy, data};
  return EMULATED(Success);
}

inline emulator::Error EMULATED(GraphRetainUserObject)(EMULATED(Graph_t) graph,
                                                       EMULATED(UserObject_t) object,
                                                       unsigned count, unsigned flags) {
  return emulator::error_of(emulator::move_to_graph(graph, object, count, flags));
}
