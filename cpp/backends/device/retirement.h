#pragma once

#include <functional>

#include "backends/device/runtime.h"

namespace hotops::device {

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

// Parks it until one of the release functions finds its work done. This calls nothing of the
// vendor's, so it is safe during exit, in a forked child and beside a capture.
void retire(Retirable* retired) noexcept;

// Takes back one that is parked and `suits`, or gives null.
Retirable* reclaim(const std::function<bool(const Retirable&)>& suits);

// Frees those of the current device that are no longer in use.
void release_finished();
// The same, but only those that are quick to free.
void release_quick();
// Frees all, and waits for a device where it must.
void release_retired();

}  // namespace hotops::device
