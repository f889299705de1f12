#pragma once

#include "backends/simt/attention/kernels.h"
#include "backends/simt/launch.h"

namespace hotops::simt::attention {

// A kernel that attends to some or all of the sequences, and the one that combines its pieces.
class Pass {
 public:
  // It is made for sequences of about `queries`. Those that are short have at most `short_tokens`.
  Pass(const Description& plan, int64_t queries, Takes takes = Takes::kAll,
       int64_t short_tokens = 0);

  // The pieces' sums, and then their tallies.
  int64_t workspace_bytes() const { return sums_bytes_ + tallies_bytes_; }
  bool uses_tensor_cores() const { return uses_tensor_cores_; }

  // Sets the parts of `params` that are its own.
  void run(Params& params, std::byte* workspace, void* stream) const;

 private:
  void plan_tiles(const Description& plan, const Path& path, int64_t queries);
  void plan_pieces(const Description& plan, const Path& path, bool decodes);
  void plan_combining(const Description& plan);

  Tiling tiling_{};
  Partials partials_{};
  Launch<Params> attend_, combine_;
  int64_t combine_blocks_ = 0;
  int64_t sums_bytes_ = 0, tallies_bytes_ = 0;
  bool uses_tensor_cores_ = false;
};

inline bool is_ragged(const ops::Attention& plan) {
  return plan.lengths == Description::Lengths::kCumulative;
}

int64_t count_tokens(const ops::Attention& plan);  // over all the sequences
// So many consecutive heads read the same keys and values.
int64_t group_of(const ops::Attention& plan);

// Nothing is divided by a count of 0, as there is then no work.
inline Divisor divisor_of(int64_t count) { return Divisor::of(greater(count, 1)); }

}  // namespace hotops::simt::attention
