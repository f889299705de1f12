#pragma once

#include <atomic>
#include <cstdint>

namespace hotops {

enum class Range { kTensorConvert, kCacheLookup, kCacheConstruct, kKernel };
constexpr Range kAllRanges[] = {Range::kTensorConvert, Range::kCacheLookup, Range::kCacheConstruct,
                                Range::kKernel};

const char* name_of(Range range);

// Sums over all threads since the process began.
struct RangeTotal {
  int64_t count;
  int64_t nanoseconds;
};
RangeTotal total_of(Range range);

// Counts the profiles, traces and recordings that are open. One test of it serves them all.
extern std::atomic<int> observers;

[[gnu::always_inline]] inline bool is_observed() {
  return observers.load(std::memory_order_relaxed) != 0;
}

// How a vendor's profiler is told of ranges, which nest on each thread.
struct RangeMarker {
  void (*push)(const char* name);
  void (*pop)();
};
extern std::atomic<const RangeMarker*> range_marker;

// A span of time, which the vendor's profiler sees too.
class MarkedSpan {
 public:
  explicit MarkedSpan(const char* name);
  MarkedSpan(const MarkedSpan&) = delete;
  ~MarkedSpan();

  // In nanoseconds of the steady clock.
  static int64_t now();
  int64_t start() const { return start_; }

 private:
  const RangeMarker* marker_;  // as it was, since a back end may load during the span
  int64_t start_;
};

class RangeTimer {
 public:
  explicit RangeTimer(Range range);
  RangeTimer(const RangeTimer&) = delete;
  ~RangeTimer();

 private:
  Range range_;
  MarkedSpan span_;
};

template <class Body>
[[gnu::cold, gnu::noinline]] auto run_timed(Range range, Body body) {
  RangeTimer timer(range);
  return body();
}

// Runs `body` as a profiling range, for one branch when nothing observes it.
template <class Body>
[[gnu::always_inline]] inline auto in_range(Range range, Body body) {
  if (is_observed()) [[unlikely]] {
    return run_timed(range, body);
  }
  return body();
}

}  // namespace hotops
