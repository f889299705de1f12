#pragma once

#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/norm/kernel.h"
#include "core/operand.h"
#include "ops/epilogue.h"
#include "ops/views.h"

namespace hotops::simt {

// A norm over the last axis, in one launch.
class NormPlan {
 public:
  // The last three may be absent.
  struct Operands {
    const Operand &out, &input, &residual, &weight, &bias;
  };
  struct Data {
    void* out;
    const void* input;
    void* residual;
    const void *weight, *bias;
  };

  NormPlan(const Operands& operands, bool is_centred) {
    const Operand &out = operands.out, &input = operands.input;
    const Operand &weight = operands.weight, &bias = operands.bias;
    const Operand& residual = operands.residual ? operands.residual : input;
    NormParams& p = params_;
    p.out_stride = out.strides[-1];
    p.input_stride = input.strides[-1];
    p.residual_stride = residual.strides[-1];
    p.weight = {nullptr, ops::stride_from_end(weight, -1), weight.dtype};
    p.bias = {nullptr, ops::stride_from_end(bias, -1), bias.dtype};
    p.dtype = out.dtype;
    p.length = out.shape[-1];
    // Whatever the strides, so that the fused norm has the bits of the plain one.
    p.teams = Teams::along(p.length, out.dtype);
    p.rows = Axes::in_memory_order(out.shape.first(out.rank() - 1),
                                   {out.strides, input.strides, residual.strides})
                 .map<3>();
    bool is_plain =
        p.length <= p.teams.tile_size(p.dtype) && p.length * size_of(p.dtype) % kPackBytes == 0;
    for (const Operand* tensor : {&out, &input, &residual, &weight, &bias}) {
      if (*tensor) is_plain &= tensor->dtype == p.dtype && has_aligned_rows(*tensor, kPackBytes);
    }
    launch_ = {norm_kernel(p.dtype, is_centred, is_plain), p.teams.threads()};
  }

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
