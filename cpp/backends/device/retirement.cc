#include "backends/device/retirement.h"

#include <atomic>
#include <exception>
#include <utility>

namespace hotops::device {
namespace {

// A list that takes no lock, which a fork could leave held.
std::atomic<Retirable*> parked{nullptr};

enum class Reach { kQuick, kFinished, kAll };

// Says whether it freed any.
bool release_parked(Reach reach) {
  const bool waits = reach == Reach::kAll;
  if (parked.load(std::memory_order_relaxed) == nullptr) return false;
  bool has_freed = false;
  for (Retirable* rest = parked.exchange(nullptr); rest != nullptr;) {
    Retirable* const retired = std::exchange(rest, rest->next_parked);
    try {
      if ((!waits && retired->device != current_device()) ||
          (reach == Reach::kQuick && !retired->is_quick_to_free())) {
        retire(retired);
        continue;
      }
      const DeviceScope scope(retired->device);
      const BesideCapture beside;
      if (waits && retired->is_in_use()) wait_for_device();
      if (retired->is_in_use()) {
        retire(retired);
      } else {
        delete retired;
        has_freed = true;
      }
    } catch (const std::exception&) {
      retire(retired);  // the failure is another call's, or the device is gone
    }
  }
  return has_freed;
}

// Freeing a graph parks what it kept.
void release_all_parked(Reach reach) {
  while (release_parked(reach)) {
  }
}

}  // namespace

void retire(Retirable* retired) noexcept {
  retired->next_parked = parked.load();
  while (!parked.compare_exchange_weak(retired->next_parked, retired)) {
  }
}

Retirable* reclaim(const std::function<bool(const Retirable&)>& suits) {
  Retirable* found = nullptr;
  for (Retirable* rest = parked.exchange(nullptr); rest != nullptr;) {
    Retirable* const retired = std::exchange(rest, rest->next_parked);
    if (found == nullptr && suits(*retired)) {
      found = retired;
    } else {
      retire(retired);
    }
  }
  return found;
}

void release_finished() { release_all_parked(Reach::kFinished); }

void release_quick() { release_parked(Reach::kQuick); }

void release_retired() { release_all_parked(Reach::kAll); }

}  // namespace hotops::device
