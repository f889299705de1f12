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

// Ranges are timed while this is above 0.
extern std::atomic<int> active_profiles;

class RangeTimer {
 public:
  explicit RangeTimer(Range range);
  RangeTimer(const RangeTimer&) = delete;
  ~RangeTimer();

 private:
  Range range_;
  int64_t start_;
};

template <class Body>
[[gnu::cold, gnu::noinline]] auto run_timed(Range range, Body body) {
  RangeTimer timer(range);
  return body();
}

// Runs `body` as a profiling range, for one branch when profiling is off.
template <class Body>
[[gnu::always_inline]] inline auto in_range(Range range, Body body) {
  if (active_profiles.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    return run_timed(range, body);
  }
  return body();
}

}  // namespace hotops
