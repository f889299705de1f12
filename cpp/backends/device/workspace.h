#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace hotops::device {

struct Buffer;
class GraphNeeds;

// Scratch memory on the current device, for the work that is submitted to `stream` while this
// lives. It is uninitialised and aligned to 256 bytes. Several may live at once.
//
// A stream keeps its buffers, so a call that it has seen before allocates nothing. A stream that
// is capturing gets those of its graph, which may run on any stream, at any later time.
class Workspace {
 public:
  Workspace(int64_t bytes, void* stream);
  Workspace(const Workspace&) = delete;
  ~Workspace();

  std::byte* data() const { return memory_; }

 private:
  void* stream_;
  std::byte* memory_ = nullptr;
  Buffer* lent_ = nullptr;
  std::shared_ptr<GraphNeeds> graph_;
  bool is_node_of_graph_ = false;
};

}  // namespace hotops::device
