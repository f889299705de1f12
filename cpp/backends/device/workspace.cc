#include "backends/device/workspace.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <list>
#include <mutex>

#include "backends/device/keeping.h"
#include "backends/device/runtime.h"
#include "core/arithmetic.h"

namespace hotops::device {

struct Workspace::Buffer {
  explicit Buffer(uint64_t stream) : stream(stream) {}

  const uint64_t stream;
  std::atomic<bool> is_lent{true};
  std::byte* memory = nullptr;
  int64_t bytes = 0;
};

namespace {

using Buffer = Workspace::Buffer;

// Nothing tells us that a stream is gone, so past this many, the buffers of all are dropped.
constexpr size_t kMaxBuffers = 256;

// One device's buffers.
class Pool {
 public:
  // Each stream lends its buffers in the same order, so nested leases find their sizes again.
  Buffer& lend(uint64_t stream) {
    const std::scoped_lock lock(mutex_);
    for (Buffer& buffer : buffers_) {
      if (buffer.stream == stream && !buffer.is_lent.exchange(true)) return buffer;
    }
    if (buffers_.size() >= kMaxBuffers) drop_idle_buffers();
    return buffers_.emplace_back(stream);
  }

 private:
  void drop_idle_buffers() {
    // Chosen before the wait, which would not cover the work of a lease that ended after it.
    std::list<Buffer> idle;
    for (auto buffer = buffers_.begin(); buffer != buffers_.end();) {
      const auto visited = buffer++;
      if (!visited->is_lent) idle.splice(idle.end(), buffers_, visited);
    }
    wait_for_device();
    for (const Buffer& buffer : idle) release(buffer.memory);
  }

  std::mutex mutex_;
  std::list<Buffer> buffers_;
};

Pool& pool_of_current_device() {
  static Pool* const pools = new Pool[device_count()];  // outlives calls made during exit
  return pools[current_device()];
}

// A graph's workspace, on a device that has no ordered allocator.
class GraphMemory final : public Retirable {
 public:
  explicit GraphMemory(std::byte* memory) : memory_(memory) {}
  ~GraphMemory() override { release(memory_); }

 private:
  std::byte* memory_;
};

// With up to an eighth to spare, so that a growing context seldom allocates.
int64_t generous(int64_t bytes) {
  const auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes)) / 8);
  return round_up(bytes, greater(step, 64 << 10));
}

void grow(Buffer& buffer, int64_t bytes, void* stream) {
  if (buffer.memory != nullptr) release(buffer.memory, stream);
  buffer.memory = nullptr;
  buffer.bytes = 0;
  buffer.memory = allocate(bytes, stream);
  buffer.bytes = bytes;
}

}  // namespace

Workspace::Workspace(int64_t bytes, void* stream) : stream_(stream) {
  if (bytes == 0) return;
  if (is_capturing(stream)) {
    is_owned_by_graph_ = has_ordered_allocator();
    memory_ = allocate(bytes, stream);
    if (!is_owned_by_graph_)
      keep_for_graph(std::shared_ptr<void>(new GraphMemory(memory_), retire));
    return;
  }
  Buffer& buffer = pool_of_current_device().lend(identity_of(stream));
  try {
    if (buffer.bytes < bytes) grow(buffer, generous(bytes), stream);
  } catch (...) {
    buffer.is_lent = false;
    throw;
  }
  lent_ = &buffer;
  memory_ = buffer.memory;
}

Workspace::~Workspace() {
  if (lent_ != nullptr) {
    lent_->is_lent.store(false, std::memory_order_release);
  } else if (is_owned_by_graph_) {
    release(memory_, stream_);
  }
}

}  // namespace hotops::device
