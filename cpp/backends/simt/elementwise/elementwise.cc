#include "backends/simt/elementwise/elementwise.h"

#include "backends/simt/layout/axes.h"

namespace hotops::simt {

Elementwise::Elementwise(Operation operation, const Operand& out, const Operand& input,
                         const Operand& other) {
  const int rank = out.rank(), element = size_of(out.dtype), width = 16 / element;
  const Axes axes = Axes::in_memory_order(
      out.shape, {byte_strides(out, rank), byte_strides(input, rank), byte_strides(other, rank)});
  const auto repeats = [&](int tensor) {
    return operation <= Operation::kMul && axes[0].strides[tensor] == 0;
  };
  const auto has_packs = [&](int tensor, const Operand& operand) {
    return repeats(tensor) || axes.has_packs(tensor, out.dtype, operand.alignment, width);
  };
  if (axes.rank() <= PackedElementwise::kAxes && axes.splits_into(width) && has_packs(0, out) &&
      has_packs(1, input) && has_packs(2, other)) {
    path_ = Path<PackedElementwise>{{packed_elementwise_kernel(operation, out.dtype), kUnitThreads},
                                    {{},
                                     repeats(1),
                                     repeats(2),
                                     static_cast<int>(axes[0].size % width),
                                     axes.in_groups_of(width).map<3, PackedElementwise::kAxes>()}};
  } else {
    path_ = Path<StridedElementwise>{{strided_elementwise_kernel(out.dtype), kUnitThreads},
                                     {{}, operation, out.dtype, element, axes.map<3>()}};
  }
}

}  // namespace hotops::simt
