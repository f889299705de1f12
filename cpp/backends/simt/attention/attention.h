#pragma once

#include "backends/device/rotary_positions.h"
#include "backends/simt/attention/kernels.h"
#include "backends/simt/launch.h"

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
  void plan_tiles(const attention::Path& path);
  void plan_pieces(const attention::Path& path, bool decodes);
  void plan_combining();
  void plan_appending(DType rotated_dtype);

  attention::Params params_{};
  attention::AppendParams append_params_{};
  Launch<attention::Params> attend_, combine_;
  Launch<attention::AppendParams> append_;
  int64_t tokens_;  // over all the sequences
  int64_t combine_blocks_ = 0;
  // The workspace holds the rotated queries, the pieces' sums and their tallies.
  int64_t rotated_bytes_ = 0, sums_bytes_ = 0, tallies_bytes_ = 0;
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
