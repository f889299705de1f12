#pragma once

#include <memory>
#include <vector>

#include "backends/device/runtime.h"

namespace hotops::device {

using Kept = std::vector<std::shared_ptr<void>>;

// Holds something that the graph which this thread is capturing needs. Nothing tells us when a
// framework's graph is gone, so unless a GraphKeep lives, that is for ever.
void keep_for_graph(std::shared_ptr<void> needed);

// While it lives, what this thread's capture needs goes to `kept`, which must outlive the graph and
// its work.
class GraphKeep {
 public:
  explicit GraphKeep(Kept& kept);
  GraphKeep(const GraphKeep&) = delete;
  ~GraphKeep();

 private:
  Kept* outer_;
};

// Something of the vendor's that queued work may still use.
class Retirable {
 public:
  virtual ~Retirable() = default;
  virtual bool is_in_use() const { return false; }
  // Freeing device memory may wait for the device, and so spoil a capture.
  virtual bool is_quick_to_free() const { return false; }

  const int device = current_device();
  Retirable* next_parked = nullptr;
};

// Parks it until one of the next three finds its work done. This calls nothing of the vendor's, so
// it is safe during exit, in a forked child and beside a capture.
void retire(Retirable* retired) noexcept;

// Frees those of the current device that are no longer in use.
void release_finished();
// The same, but only those that are quick to free.
void release_quick();
// Frees all, and waits for a device where it must.
void release_retired();

}  // namespace hotops::device
