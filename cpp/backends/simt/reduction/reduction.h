#pragma once

#include <vector>

#include "backends/simt/launch.h"
#include "backends/simt/reduction/kernel.h"
#include "ops/families.h"

namespace hotops::simt {

// The plan of every reducing member. Long rows are cut into pieces, and the totals of those are the
// rows of the next launch.
class Reduction {
 public:
  explicit Reduction(const ops::ReductionSpec& spec);

  void run(const auto& args) const { run(args.input, args.out, args.stream); }

 private:
  struct Stage {
    Launch<ReductionParams> launch;
    ReductionParams params;
    int64_t offset;  // of its totals in the workspace
  };

  void run(const void* input, void* out, void* stream) const;

  std::vector<Stage> stages_;
  int64_t workspace_bytes_ = 0;
};

}  // namespace hotops::simt
