#include "backends/device/workspace.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <utility>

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

thread_local GraphWorkspaces* workspaces_of_own_graph = nullptr;

// The smallest idle one that is large enough, or else the largest. So a call finds the sizes that
// it had before, in whatever order it asks for them.
Buffer* best_fit(std::list<Buffer>& buffers, uint64_t stream, int64_t bytes) {
  Buffer* best = nullptr;
  for (Buffer& buffer : buffers) {
    if (buffer.stream != stream || buffer.is_lent) continue;
    const bool is_better =
        best == nullptr ||
        (best->bytes < bytes ? buffer.bytes > best->bytes
                             : bytes <= buffer.bytes && buffer.bytes < best->bytes);
    if (is_better) best = &buffer;
  }
  return best;
}

// One device's buffers.
class Pool {
 public:
  Buffer& lend(uint64_t stream, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (Buffer* const idle = best_fit(buffers_, stream, bytes)) {
      idle->is_lent = true;
      return *idle;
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

std::byte* allocate_for_graph(int64_t bytes, void* stream) {
  std::byte* const memory = allocate(bytes, stream);
  keep_for_graph(std::shared_ptr<void>(new GraphMemory(memory), retire));
  return memory;
}

}  // namespace

GraphWorkspaces::GraphWorkspaces() : outer_(std::exchange(workspaces_of_own_graph, this)) {}

GraphWorkspaces::~GraphWorkspaces() { workspaces_of_own_graph = outer_; }

// A buffer that is too small stays, since earlier calls of the graph use it.
Buffer& GraphWorkspaces::lend(int64_t bytes, void* stream) {
  Buffer* buffer = best_fit(buffers_, 0, bytes);
  if (buffer == nullptr || buffer->bytes < bytes) {
    std::byte* const memory = allocate_for_graph(bytes, stream);
    buffer = &buffers_.emplace_back(0);
    buffer->memory = memory;
    buffer->bytes = bytes;
  }
  buffer->is_lent = true;
  return *buffer;
}

Workspace::Workspace(int64_t bytes, void* stream) : stream_(stream) {
  if (bytes == 0) return;
  if (is_capturing(stream)) {
    is_owned_by_graph_ = has_ordered_allocator();
    if (is_owned_by_graph_) {
      memory_ = allocate(bytes, stream);
    } else if (workspaces_of_own_graph != nullptr) {
      lent_ = &workspaces_of_own_graph->lend(bytes, stream);
      memory_ = lent_->memory;
    } else {
      memory_ = allocate_for_graph(bytes, stream);
    }
    return;
  }
  Buffer& buffer = pool_of_current_device().lend(identity_of(stream), bytes);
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
