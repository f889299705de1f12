#pragma once

#include <cstddef>
#include <cstdint>
#include <list>

namespace hotops::device {

// Scratch memory on the current device, for the work that is submitted to `stream` while this
// lives. It is uninitialised and aligned to 256 bytes. Several may live at once.
//
// A stream keeps its buffers, so a call that it has seen before allocates nothing. A stream that
// is capturing gets new memory, since its graph may run on any stream, at any later time.
class Workspace {
 public:
  Workspace(int64_t bytes, void* stream);
  Workspace(const Workspace&) = delete;
  ~Workspace();

  std::byte* data() const { return memory_; }

  struct Buffer;

 private:
  void* stream_;
  std::byte* memory_ = nullptr;
  Buffer* lent_ = nullptr;
  bool is_owned_by_graph_ = false;
};

// While it lives, the calls that this thread captures share their workspace, as those of a stream
// do. An ordered allocator arranges that by itself.
class GraphWorkspaces {
 public:
  GraphWorkspaces();
  GraphWorkspaces(const GraphWorkspaces&) = delete;
  ~GraphWorkspaces();

  Workspace::Buffer& lend(int64_t bytes, void* stream);

 private:
  std::list<Workspace::Buffer> buffers_;
  GraphWorkspaces* outer_;
};

}  // namespace hotops::device
