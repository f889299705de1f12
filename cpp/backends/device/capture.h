#pragma once

// What the vendor's runtime says of a capture that someone else began.

#include <cstdint>
#include <optional>

#include "core/failure.h"

namespace hotops::device {

struct Capture {
  uint64_t id;      // no other live graph of the device has it
  uint64_t branch;  // the stream, among those that take part and may run side by side
  void* graph;
};

// For a stream that is capturing. Empty if the vendor does not tell captures apart, which those of
// backends/library must.
std::optional<Capture> capture_of(void* stream);

[[noreturn]] inline void refuse_spoilt_capture() {
  fail(ErrorKind::kRuntime, "the stream's capture has already failed, expected one that is active");
}

// Has `done(data)` called once the graph and all that was made of it are gone, or never if the
// vendor cannot tell. That may be on any thread, where it must not call the vendor.
void call_when_gone(const Capture& capture, void (*done)(void*), void* data);

}  // namespace hotops::device
