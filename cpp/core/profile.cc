#include "core/profile.h"

#include <chrono>
#include <iterator>

#include "core/observed_call.h"

namespace hotops {
namespace {

struct alignas(64) Counter {
  std::atomic<int64_t> count{0};
  std::atomic<int64_t> nanoseconds{0};
};
Counter counters[std::size(kAllRanges)];

}  // namespace

std::atomic<int> observers{0};
std::atomic<const RangeMarker*> range_marker{nullptr};

const char* name_of(Range range) {
  constexpr const char* kNames[] = {"tensor.convert", "cache.lookup", "cache.construct", "kernel"};
  return kNames[static_cast<int>(range)];
}

RangeTotal total_of(Range range) {
  const Counter& counter = counters[static_cast<int>(range)];
  return {counter.count.load(), counter.nanoseconds.load()};
}

MarkedSpan::MarkedSpan(const char* name) : marker_(range_marker.load(std::memory_order_acquire)) {
  if (marker_ != nullptr) marker_->push(name);
  start_ = now();
}

MarkedSpan::~MarkedSpan() {
  if (marker_ != nullptr) marker_->pop();
}

int64_t MarkedSpan::now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

RangeTimer::RangeTimer(Range range) : range_(range), span_(name_of(range)) {}

RangeTimer::~RangeTimer() {
  const TimedRange timed{range_, span_.start(), MarkedSpan::now()};
  Counter& counter = counters[static_cast<int>(range_)];
  counter.count.fetch_add(1, std::memory_order_relaxed);
  counter.nanoseconds.fetch_add(timed.end - timed.start, std::memory_order_relaxed);
  if (ObservedCall* call = ObservedCall::current()) call->note_range(timed);
}

}  // namespace hotops
