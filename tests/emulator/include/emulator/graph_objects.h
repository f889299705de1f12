#pragma once

#include <cstdint>

#include "emulator/calls.h"

// Captures by name, and what their graphs own.
namespace emulator {

// Sets `id` and `graph` only while the capture is active. No id is used twice.
Status describe_capture(void* stream, CaptureStatus* status, uint64_t* id, void** graph);

struct UserObject {
  void (*destroy)(void*);
  void* data;
};

// For a graph that is being captured. It destroys the object once its last handle and launch have
// gone, inside the emulator's lock: a callback that calls the runtime hangs.
Status give_to_graph(void* graph, UserObject object);

// Takes over a handle that `new` made, with the flags that every vendor demands.
inline Status move_to_graph(void* graph, UserObject* object, unsigned count, unsigned flags) {
  if (object == nullptr || count != 1 || flags != 1) return Status::kInvalidValue;
  const Status status = give_to_graph(graph, *object);
  if (status == Status::kSuccess) delete object;
  return status;
}

}  // namespace emulator
