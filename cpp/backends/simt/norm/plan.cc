#include "backends/simt/norm/plan.h"

#include <algorithm>

#include "backends/simt/layout/axes.h"

namespace hotops::simt {
namespace {

Affine describe(const Operand* tensor) {
  if (tensor == nullptr || !*tensor) return {nullptr, 0, DType::kNone};
  return {nullptr, tensor->strides[0], tensor->dtype};
}

// Whether its rows are whole, aligned packs of `dtype`.
bool is_packed(const Operand* tensor, DType dtype) {
  if (tensor == nullptr || !*tensor) return true;
  const auto is_whole = [&](int64_t count) { return count * size_of(dtype) % kPackBytes == 0; };
  return tensor->dtype == dtype && tensor->alignment == kFullyAligned && tensor->strides[-1] == 1 &&
         is_whole(tensor->shape[-1]) &&
         std::all_of(tensor->strides.begin(), tensor->strides.end() - 1, is_whole);
}

}  // namespace

NormPlan::NormPlan(const Operands& operands, bool is_centred) {
  const Operand &out = *operands.out, &input = *operands.input;
  const Operand& residual = operands.residual != nullptr ? *operands.residual : input;
  NormParams& p = params_;
  p.out_stride = out.strides[-1];
  p.input_stride = input.strides[-1];
  p.residual_stride = residual.strides[-1];
  p.weight = describe(operands.weight);
  p.bias = describe(operands.bias);
  p.dtype = out.dtype;
  p.length = out.shape[-1];
  // Whatever the strides, so that the fused norm has the bits of the plain one.
  p.teams = Teams::along(p.length, out.dtype);
  p.rows = Axes::in_memory_order(out.shape.first(out.rank() - 1),
                                 {out.strides, input.strides, residual.strides})
               .map<3>();
  const bool is_plain =
      p.length <= p.teams.tile_size(p.dtype) &&
      std::ranges::all_of(std::array{&out, &input, &residual, operands.weight, operands.bias},
                          [&](const Operand* tensor) { return is_packed(tensor, p.dtype); });
  launch_ = {norm_kernel(p.dtype, is_centred, is_plain), p.teams.threads()};
}

}  // namespace hotops::simt
