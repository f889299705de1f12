#include "backends/device/workspace.h"

#include <mutex>

#include "backends/device/graph_needs.h"
#include "backends/device/runtime.h"

namespace hotops::device {
namespace {

// Nothing tells us that a stream is gone, so past this many, the buffers of all are dropped.
constexpr size_t kMaxBuffers = 256;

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
    if (GraphBranch branch = branch_of(stream); branch.needs) {
      graph_ = std::move(branch.needs);
      lent_ = &graph_->lend(branch.id, bytes);
      memory_ = lent_->memory;
    } else {
      memory_ = allocate(bytes, stream);
      is_node_of_graph_ = has_ordered_allocator();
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
  } else if (is_node_of_graph_) {
    release(memory_, stream_);
  }
}

}  // namespace hotops::device
