#include "backends/device/keeping.h"

#include <atomic>
#include <mutex>
#include <set>
#include <utility>

namespace hotops::device {
namespace {

thread_local Kept* kept_by_own_graph = nullptr;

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

void keep_for_graph(std::shared_ptr<void> needed) {
  if (kept_by_own_graph != nullptr) return kept_by_own_graph->push_back(std::move(needed));
  static std::mutex mutex;
  static auto& for_ever = *new std::set<std::shared_ptr<void>>;
  const std::scoped_lock lock(mutex);
  for_ever.insert(std::move(needed));
}

GraphKeep::GraphKeep(Kept& kept) : outer_(std::exchange(kept_by_own_graph, &kept)) {}

GraphKeep::~GraphKeep() { kept_by_own_graph = outer_; }

void retire(Retirable* retired) noexcept {
  retired->next_parked = parked.load();
  while (!parked.compare_exchange_weak(retired->next_parked, retired)) {
  }
}

void release_finished() { release_all_parked(Reach::kFinished); }

void release_quick() { release_parked(Reach::kQuick); }

void release_retired() { release_all_parked(Reach::kAll); }

}  // namespace hotops::device
