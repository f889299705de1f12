#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>

namespace hotops::device {

// Device memory that the calls of one stream use in turn.
struct Buffer {
  explicit Buffer(uint64_t stream) : stream(stream) {}

  const uint64_t stream;
  std::atomic<bool> is_lent{true};
  std::byte* memory = nullptr;
  int64_t bytes = 0;
};

// The smallest idle one that is large enough, or else the largest. So a call finds the sizes that
// it had before, in whatever order it asks for them.
Buffer* best_fit(std::list<Buffer>& buffers, uint64_t stream, int64_t bytes);

// With up to an eighth to spare, so that a growing context seldom allocates.
int64_t generous(int64_t bytes);

}  // namespace hotops::device
