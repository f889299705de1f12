#pragma once

#include "backends/cpu/attention/call.h"

namespace hotops::cpu {

// The constructor plans, and `run` may be called from many threads at once. It reads the lengths,
// and throws before it writes if one of them, or an index, is out of range.
class Attention {
 public:
  explicit Attention(const ops::Attention& description);

  void run(const attention::Arguments& arguments) const;
  bool is_long() const { return is_long_; }
  const char* name() const;

 protected:
  // With its strides in bytes.
  const ops::Attention& description() const { return plan_; }

 private:
  class Schedule;

  attention::AttentionPlan plan_;
  const attention::KernelDescriptor* shortest_;  // for one query, and all sequences that it suits
  const attention::KernelDescriptor* longest_;   // for the others
  void (*append_)(const attention::Sequence&, attention::Range groups);
  int64_t sequences_;  // over all the batch axes
  int64_t state_bytes_;
  float nanoseconds_per_key_;  // to fetch it and its value, for one group
  float nanoseconds_per_score_;
  bool is_long_;
};

// The plan of an operator that reduces to an attention.
template <class Op>
struct AttentionOf : Attention {
  explicit AttentionOf(const typename Op::Spec& spec) : Attention(attention_of(spec)) {}
  void run(const typename Op::Args& args) const {
    Attention::run(arguments_of(args, description()));
  }
};

}  // namespace hotops::cpu
