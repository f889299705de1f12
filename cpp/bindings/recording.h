#pragma once

#include <memory>
#include <optional>

#include "bindings/framework_work.h"
#include "bindings/numpy_allocations.h"
#include "bindings/watched.h"

namespace hotops::python {

// The calls so far of one `with hotops.record()` block. The GIL guards it.
class Recording : public std::enable_shared_from_this<Recording> {
 public:
  Recording();
  Recording(const Recording&) = delete;
  ~Recording();
  void start();
  // Gives false with a Python error, having stopped all the same.
  bool stop();

  // The calling thread's, outermost first.
  static std::vector<std::shared_ptr<Recording>> of_thread();

  // Throws if a replay of these calls, which are about to run, would give something else.
  void expect_replayable(std::span<const RecordedCall> coming) const;
  void add(std::span<const RecordedCall> ran, std::span<const WatchedTensor> used);
  // Our own host memory is being handed to a framework.
  void note_export(const Region& region, std::shared_ptr<void> memory);

  const std::shared_ptr<RecordedPlans> plans = std::make_shared<RecordedPlans>();
  const std::shared_ptr<FrameworkWork> framework_work = std::make_shared<FrameworkWork>();
  std::vector<RecordedCall> calls;
  Watchlist tensors;

 private:
  void expect_not_new(const WatchedTensor& tensor) const;

  uint64_t thread_;
  std::vector<std::shared_ptr<void>> exported_;
  std::optional<NumPyAllocations> numpy_allocations_;
  nb::object watchers_;  // a hotops._watchers.Watchers
};

void bind_graph(nb::module_& module);

}  // namespace hotops::python
