#include <optional>

#include "backends/device/backend.h"
#include "backends/device/graph_needs.h"
#include "backends/device/retirement.h"
#include "backends/device/runtime.h"

namespace hotops::device {
namespace {

// The vendor's graph, and all that its work needs.
class Captured final : public Retirable {
 public:
  ~Captured() override {
    if (graph_ != nullptr) destroy_graph(graph_);
    destroy_stream(stream_);
  }

  void capture(const std::function<void(void* stream)>& submit) {
    last_launch_.emplace(stream_);
    const OwnCapture own(needs_);
    begin_capture(stream_);
    try {
      submit(stream_);
    } catch (...) {
      abandon_capture();
      throw;
    }
    graph_ = end_capture(stream_);
  }

  void launch(void* stream) {
    launch_graph(graph_, stream);
    last_launch_->record(stream);
  }

  bool is_in_use() const override { return last_launch_ && last_launch_->is_pending(); }

 private:
  // The failure that led here says more than this one would.
  void abandon_capture() noexcept try {
    graph_ = end_capture(stream_);
  } catch (const std::exception&) {
  }

  // A stream of its own, since a default stream cannot capture and any other may be in use.
  void* const stream_ = create_stream();
  void* graph_ = nullptr;
  const std::shared_ptr<GraphNeeds> needs_ = std::make_shared<GraphNeeds>();
  std::optional<Event> last_launch_;
};

class VendorGraph final : public DeviceGraph {
 public:
  explicit VendorGraph(const std::function<void(void* stream)>& submit) {
    captured_->capture(submit);
  }

  void launch(void* stream) const override {
    const DeviceScope scope(captured_->device);
    captured_->launch(stream);
  }

 private:
  std::unique_ptr<Captured, void (*)(Retirable*)> captured_{new Captured, retire};
};

}  // namespace

std::unique_ptr<DeviceGraph> capture_graph(const std::function<void(void* stream)>& submit) {
  release_finished();
  const BesideCapture beside;
  return std::make_unique<VendorGraph>(submit);
}

}  // namespace hotops::device
