#pragma once

#include "backends/simt/launch.h"
#include "backends/simt/norm/kernel.h"
#include "core/operand.h"

namespace hotops::simt {

// A norm over the last axis, in one launch.
class NormPlan {
 public:
  // The last three may be null or absent.
  struct Operands {
    const Operand *out, *input, *residual, *weight, *bias;
  };
  struct Data {
    void* out;
    const void* input;
    void* residual;
    const void *weight, *bias;
  };

  NormPlan(const Operands& operands, bool is_centred);

  void run(const Data& data, double eps, void* stream) const {
    NormParams p = params_;
    p.out = data.out;
    p.input = data.input;
    p.residual = data.residual;
    p.weight.data = data.weight;
    p.bias.data = data.bias;
    p.eps = static_cast<float>(eps);
    launch_(p.teams.blocks_for(p.rows.count), stream, p);
  }

 private:
  NormParams params_{};
  Launch<NormParams> launch_;
};

}  // namespace hotops::simt
