#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "backends/device/buffers.h"

namespace hotops::device {

// The workspace and the vendor's objects that the work of one graph uses. It must outlive the graph
// and that work. Destroying it calls nothing of the vendor's.
class GraphNeeds {
 public:
  Buffer& lend(uint64_t branch, int64_t bytes);
  void keep(std::shared_ptr<void> needed);

 private:
  std::mutex mutex_;
  std::list<Buffer> buffers_;
  std::vector<std::shared_ptr<void>> kept_;
};

// While it lives, what this thread captures goes into a graph of hotops' own, which has `needs`.
class OwnCapture {
 public:
  explicit OwnCapture(std::shared_ptr<GraphNeeds> needs);
  OwnCapture(const OwnCapture&) = delete;
  ~OwnCapture();

  const std::shared_ptr<GraphNeeds> needs;

 private:
  const OwnCapture* outer_;
};

struct GraphBranch {
  std::shared_ptr<GraphNeeds> needs;  // null for a framework's graph that the vendor does not name
  uint64_t id;
};

// For a stream that is capturing.
GraphBranch branch_of(void* stream);

}  // namespace hotops::device
