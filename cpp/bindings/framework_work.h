#pragma once

#include <mutex>

#include "bindings/byte_set.h"
#include "core/recorded_call.h"

namespace hotops::python {

void for_each_tensor(const RecordedCall& call, auto visit) {
  const std::span<const Operand> operands = call.prepared().operands();
  for (int slot = 0; slot < std::ssize(operands); ++slot) {
    if (operands[slot]) visit(slot, Region(call.frame(nullptr).data[slot], operands[slot]));
  }
}

[[noreturn]] void refuse_framework_work(ArgumentName name, const char* operator_name);

// The memory that holds values which something other than a recorded call computed during a
// recording. A replay would not compute them, so no recorded call may read them.
class FrameworkWork {
 public:
  // In the order of hotops._watchers.Contents.
  enum class Contents {
    kBlank,
    kConstant,  // the same in every run of the block, until a call writes it
    kComputed,
  };

  void note(const Region& region, Contents contents);
  // Host memory that may be written unannounced, which then shows only in its contents.
  void keep_eye_on(const Region& region);

  // Throws if one of these, run in order from now, would read such values.
  void expect_unread_by(std::span<const RecordedCall> calls);
  // The same for the first replay, once all of these have run.
  void expect_unread_again_by(std::span<const RecordedCall> calls);
  void note_run(std::span<const RecordedCall> calls);

 private:
  struct Seen {
    Region region;
    size_t digest;
    bool is_touched;
  };

  void touch(const Region& region);

  std::mutex mutex_;  // NumPy allocates without the GIL too
  ByteSet computed_;
  ByteSet constant_;
  std::vector<Region> written_constants_;
  std::vector<Seen> seen_;
};

}  // namespace hotops::python
