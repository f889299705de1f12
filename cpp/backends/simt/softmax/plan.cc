#include "backends/simt/softmax/plan.h"

#include "backends/simt/kernels/row_teams.h"
#include "backends/simt/kernels/teams.h"

namespace hotops::simt {

SoftmaxPlan::SoftmaxPlan(const Operand& out, const Operand& input, SoftmaxKind kind) {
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

}  // namespace hotops::simt
