#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "emulator/calls.h"

namespace emulator {

struct Capture;
struct Stream;

// The first `count` items ever queued on a stream.
struct Mark {
  std::shared_ptr<Stream> stream;
  uint64_t count = 0;
};

struct Stream : std::enable_shared_from_this<Stream> {
  struct Item {
    std::vector<Mark> after;
    std::function<void()> work;
  };

  Mark end() { return {shared_from_this(), done + queue.size()}; }

  int device = 0;
  unsigned long long id = 0;
  bool is_legacy = false;
  // Whether it takes turns with the legacy stream.
  bool is_blocking = true;
  std::deque<Item> queue;
  uint64_t done = 0;
  int64_t launches = 0;
  std::shared_ptr<Capture> capture;
};

// Null for a handle that is not valid. 0, 1 and 2 name streams of the current device.
Stream* find_stream(void* handle);
// Those that have a handle, or work left.
const std::vector<std::shared_ptr<Stream>>& all_streams();

// Queues the work, which may be empty, or adds it to the stream's capture.
Status push(Stream& stream, std::function<void()> work, Mark after = {});
// As a launch, which needs a stream of the current device.
Status push_launch(void* handle, std::function<void()> work);

// Runs all the work queued on a device, and returns its fault.
Status drain(int device);

}  // namespace emulator
