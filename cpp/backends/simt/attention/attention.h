#pragma once

#include <vector>

#include "backends/device/rotary_positions.h"
#include "backends/simt/attention/pass.h"

namespace hotops::simt {

// Plans from shapes alone. The kernels read the lengths, and each is right for any of them, so a
// guess about the lengths can only cost time.
class Attention {
 public:
  explicit Attention(const ops::Attention& description);

  void run(const ops::AttentionArguments& arguments, void* stream) const;

 protected:
  const ops::Attention& description() const { return params_.plan; }

 private:
  void plan_passes();
  void plan_appending();

  attention::Params params_{};
  attention::AppendParams append_params_{};
  std::vector<attention::Pass> passes_;
  Launch<attention::AppendParams> append_;
  // The workspace holds the rotated queries, and then what each pass in turn needs.
  int64_t rotated_bytes_ = 0, pass_bytes_ = 0;
};

// The plan of an operator that reduces to an attention.
template <class Op>
struct AttentionOf : Attention {
  explicit AttentionOf(const typename Op::Spec& spec) : Attention(attention_of(spec)) {}
  void run(const typename Op::Args& args) const {
    const ops::AttentionArguments arguments = arguments_of(args, description());
    check_rotary_positions(description(), arguments.all_cached);
    Attention::run(arguments, args.stream);
  }
};

}  // namespace hotops::simt
