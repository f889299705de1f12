#include "core/profile.h"

#include <chrono>
#include <iterator>

namespace hotops {
namespace {

struct alignas(64) Counter {
  std::atomic<int64_t> count{0};
  std::atomic<int64_t> nanoseconds{0};
};
Counter counters[std::size(kAllRanges)];

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

std::atomic<int> active_profiles{0};

const char* name_of(Range range) {
  constexpr const char* kNames[] = {"tensor.convert", "cache.lookup", "cache.construct", "kernel"};
  return kNames[static_cast<int>(range)];
}

RangeTotal total_of(Range range) {
  const Counter& counter = counters[static_cast<int>(range)];
  return {counter.count.load(), counter.nanoseconds.load()};
}

RangeTimer::RangeTimer(Range range) : range_(range), start_(now()) {}

RangeTimer::~RangeTimer() {
  const int64_t elapsed = now() - start_;
  Counter& counter = counters[static_cast<int>(range_)];
  counter.count.fetch_add(1, std::memory_order_relaxed);
  counter.nanoseconds.fetch_add(elapsed, std::memory_order_relaxed);
}

}  // namespace hotops
