#pragma once

#include "backends/simt/launch.h"
#include "backends/simt/softmax/kernel.h"
#include "core/operand.h"

namespace hotops::simt {

enum class SoftmaxKind { kPlain, kCausal, kLog };

// A softmax over the last axis of two tensors of one dtype, in one launch.
class SoftmaxPlan {
 public:
  SoftmaxPlan(const Operand& out, const Operand& input, SoftmaxKind kind);

  void run(void* out, const void* input, void* stream) const {
    SoftmaxParams p = params_;
    p.out = out;
    p.input = input;
    launch_(p.teams.blocks_for(p.rows.count), stream, p);
  }

 private:
  SoftmaxParams params_{};
  Launch<SoftmaxParams> launch_;
};

}  // namespace hotops::simt
