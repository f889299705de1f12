#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

namespace hotops {

// The calls of one operator on tensors of the same shapes and dtypes.
struct CallTotal {
  std::string operator_name;
  std::string tensors;
  int64_t calls = 0;
  int64_t misses = 0;
  int64_t failures = 0;
  int64_t nanoseconds = 0;
  std::set<std::string> kernels{};  // those that ran, where the operator has a choice
};

struct TraceSummary {
  std::vector<CallTotal> totals;
  int64_t dropped_events = 0;  // missing from the file, though their calls are in the totals
};

// Traces the calls of all threads while it lives, into a JSON file that Perfetto opens.
class Trace {
 public:
  static constexpr int64_t kDefaultMaxEvents = 1'000'000;

  // Throws std::system_error if the file cannot be created, and Error if another trace is open.
  explicit Trace(const std::filesystem::path& path, int64_t max_events = kDefaultMaxEvents);
  // Finishes, but cannot report a failure.
  ~Trace();

  // Stops, and writes the file. Throws std::system_error if that fails. A second time, or in a
  // child of fork, it does nothing.
  TraceSummary finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hotops
