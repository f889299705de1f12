#pragma once

#include "backends/simt/kernels/row_teams.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/launch.h"
#include "backends/simt/softmax/kernel.h"
#include "core/operand.h"

namespace hotops::simt {

enum class SoftmaxKind { kPlain, kCausal, kLog };

// A softmax over the last axis of two tensors of one dtype, in one launch.
class SoftmaxPlan {
 public:
  SoftmaxPlan(const Operand& out, const Operand& input, SoftmaxKind kind) {
    const bool is_causal = kind == SoftmaxKind::kCausal;
    SoftmaxParams& p = params_;
    p.input_stride = input.strides[-1];
    p.out_stride = out.strides[-1];
    p.length = out.shape[-1];
    p.first_visible = is_causal ? p.length - out.shape[-2] + 1 : p.length;
    Shape sees_more;
    for (int axis = -out.rank(); axis < -1; ++axis) sees_more.push_back(is_causal && axis == -2);
    const Axes rows = Axes::in_memory_order(out.shape.first(out.rank() - 1),
                                            {input.strides, out.strides, sees_more});
    p.teams = coalescing_teams(rows, p.length, p.input_stride, out.dtype);
    p.rows = rows.map<3>();
    launch_ = {softmax_kernel(out.dtype, p.length <= p.teams.tile_size(out.dtype),
                              kind == SoftmaxKind::kLog),
               p.teams.threads()};
  }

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
