#include "backends/device/graph_needs.h"

#include <map>
#include <utility>

#include "backends/device/capture.h"
#include "backends/device/retirement.h"

namespace hotops::device {
namespace {

thread_local const OwnCapture* own_capture = nullptr;

struct GraphMemory final : Retirable {
  explicit GraphMemory(int64_t bytes) : bytes(bytes), data(allocate(bytes)) {}
  ~GraphMemory() override { release(data); }

  const int64_t bytes;
  std::byte* const data;
};

// Freeing waits for the device, which a capture cannot. So the memory of a graph that is gone
// serves the next.
std::shared_ptr<GraphMemory> memory_for_graph(int64_t bytes) {
  const int device = current_device();
  Retirable* const spare = reclaim([&](const Retirable& parked) {
    const auto* memory = dynamic_cast<const GraphMemory*>(&parked);
    return memory != nullptr && memory->device == device && bytes <= memory->bytes &&
           memory->bytes <= 2 * bytes;
  });
  return {spare != nullptr ? static_cast<GraphMemory*>(spare) : new GraphMemory(bytes), retire};
}

// The graph itself holds them.
std::shared_ptr<GraphNeeds> needs_of(const Capture& capture) {
  using Held = std::shared_ptr<GraphNeeds>;
  static std::mutex mutex;
  static auto& known = *new std::map<std::pair<int, uint64_t>, std::weak_ptr<GraphNeeds>>;
  const std::pair key(current_device(), capture.id);
  const std::scoped_lock lock(mutex);
  if (Held found = known[key].lock()) return found;
  std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  release_quick();
  const auto needs = std::make_shared<GraphNeeds>();
  known[key] = needs;
  call_when_gone(capture, [](void* held) { delete static_cast<Held*>(held); }, new Held(needs));
  return needs;
}

}  // namespace

// A buffer that is too small stays, since earlier calls of the graph use it.
Buffer& GraphNeeds::lend(uint64_t branch, int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  Buffer* buffer = best_fit(buffers_, branch, bytes);
  if (buffer == nullptr || buffer->bytes < bytes) {
    const auto memory = memory_for_graph(generous(bytes));
    kept_.push_back(memory);
    buffer = &buffers_.emplace_back(branch);
    buffer->memory = memory->data;
    buffer->bytes = memory->bytes;
  }
  buffer->is_lent = true;
  return *buffer;
}

void GraphNeeds::keep(std::shared_ptr<void> needed) {
  const std::scoped_lock lock(mutex_);
  kept_.push_back(std::move(needed));
}

OwnCapture::OwnCapture(std::shared_ptr<GraphNeeds> needs)
    : needs(std::move(needs)), outer_(std::exchange(own_capture, this)) {}

OwnCapture::~OwnCapture() { own_capture = outer_; }

GraphBranch branch_of(void* stream) {
  if (own_capture != nullptr) return {own_capture->needs, 0};
  const std::optional<Capture> capture = capture_of(stream);
  return capture ? GraphBranch{needs_of(*capture), capture->branch} : GraphBranch{};
}

}  // namespace hotops::device
