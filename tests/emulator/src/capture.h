#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <vector>

#include "emulator/graph_objects.h"
#include "streams.h"

namespace emulator {

// Captured work, which replays in the order that it was captured in.
struct Graph {
  ~Graph();

  std::vector<std::function<void()>> nodes;
  std::vector<void*> allocations;
  std::vector<UserObject> objects;
};

struct Capture {
  Status add(const Stream& stream, std::function<void()> work);
  // Invalidates the capture, for an operation that it does not permit.
  Status refuse(Status status = Status::kCaptureUnsupported);

  const Stream* origin;
  CaptureMode mode;
  uint64_t id;
  std::thread::id thread = std::this_thread::get_id();
  bool is_valid = true;
  std::shared_ptr<Graph> graph = std::make_shared<Graph>();
  // The nodes that each stream of the capture comes after.
  std::map<const Stream*, std::set<size_t>> seen = {};
};

// For a call that allocates or waits. It is refused as the capture modes say.
Status refuse_unsafe_call();
// The legacy stream cannot be used while a stream that takes turns with it is capturing.
Status refuse_legacy_in_capture(const Stream& stream);

}  // namespace emulator
