#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "backends/device/runtime.h"
#include "core/per_thread.h"

namespace hotops::device {

// A thread's handle of a vendor's library for each device. Destroying one waits for the device, and
// at exit may crash, so a thread that ends leaves them to the next.
template <class Handle>
class ThreadHandles {
 public:
  static Handle& of(int device) {
    thread_local ThreadHandles* own = nullptr;
    return (own != nullptr ? *own : create_for_thread(own)).held_.front()[device];
  }

  ThreadHandles() {
    const std::scoped_lock lock(spare().mutex);
    if (spare().sets.empty()) spare().sets.emplace_back(device_count());
    held_.splice(held_.end(), spare().sets, spare().sets.begin());
  }

  ~ThreadHandles() {
    const std::scoped_lock lock(spare().mutex);
    spare().sets.splice(spare().sets.end(), held_);
  }

 private:
  using Sets = std::list<std::vector<Handle>>;
  struct Spare {
    std::mutex mutex;
    Sets sets;
  };

  static Spare& spare() {
    static Spare* const instance = new Spare;
    return *instance;
  }

  Sets held_;
};

}  // namespace hotops::device
