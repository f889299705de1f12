#pragma once

#include "core/prepared_call.h"
#include "core/trace_log.h"

namespace hotops {

// A call that is made while `is_observed()`. The call's steps tell the thread's innermost one what
// they find, and it goes into the open trace when it ends.
class ObservedCall {
 public:
  explicit ObservedCall(const char* name, PlanSource source = PlanSource::kUnknown,
                        bool is_operator = true);
  ObservedCall(const ObservedCall&) = delete;
  virtual ~ObservedCall();

  // May be null even so, if observing began during the call.
  static ObservedCall* current();

  void note_range(const TimedRange& timed);
  void note_tensor(ArgumentName name, const Layout& layout);
  void note_implementation(int implementation) { description_.implementation = implementation; }
  virtual void note_run(const PreparedCall& prepared, const Frame& frame);
  void note_failure(std::string_view message);

  // 0 if it is in none.
  uint64_t trace() const { return trace_; }

 private:
  const uint64_t trace_;
  ObservedCall* const outer_;
  CallDescription description_;
  std::vector<TimedRange> ranges_;
  MarkedSpan span_;
};

// Runs `body` as `call`, which learns of its failure.
template <class Body>
void run_as(ObservedCall&& call, Body body) try {
  body();
} catch (const std::exception& error) {
  call.note_failure(error.what());
  throw;
}

}  // namespace hotops
