#pragma once

#include <cstdio>
#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/failure.h"
#include "core/profile.h"
#include "hotops/trace.h"

namespace hotops {

// Where a call's plan came from.
enum class PlanSource : uint8_t { kUnknown, kHit, kMiss, kHeld, kReplay };

struct TracedTensor {
  ArgumentName name;
  DType dtype;
  Device device;
  Shape shape;
};

// All that a trace says of a call besides its times, which calls that repeat therefore share.
struct CallDescription {
  const char* name;
  bool is_operator = true;  // and not a replay or a launch, whose time is that of its calls
  PlanSource source = PlanSource::kUnknown;
  int implementation = -1;
  std::vector<TracedTensor> tensors{};
  std::string error{};
  std::string_view kernel{};
};

struct TimedRange {
  Range range;
  int64_t start;
  int64_t end;
};

// What a trace has gathered, in bounded memory. Not for two threads at once.
class TraceLog {
 public:
  explicit TraceLog(int64_t max_events);

  void add(const CallDescription& call, int thread, int64_t start, int64_t end,
           std::span<const TimedRange> ranges);
  void name_thread(int thread, std::string name);

  TraceSummary summary() const;
  // In the Chrome trace event format. A failure shows in the file's error flag.
  void write(std::FILE* file) const;

 private:
  struct Kind {
    CallDescription call;
    int64_t calls = 0;
    int64_t nanoseconds = 0;
  };
  struct Event {
    int64_t start;
    int64_t end;
    int32_t thread;
    int32_t label;  // the index of a Kind, or the complement of a Range
  };

  int kind_of(const CallDescription& call);
  bool take_bytes(size_t bytes);

  size_t max_events_;
  int64_t origin_ = MarkedSpan::now();
  int64_t dropped_events_ = 0;
  size_t bytes_left_ = size_t{16} << 20;  // for kinds and names
  std::deque<Event> events_;
  std::vector<Kind> kinds_;
  std::unordered_map<std::string, int> kinds_by_key_;
  std::string key_;
  std::unordered_map<int, std::string> thread_names_;
};

}  // namespace hotops
