#include "backends/simt/elementwise/elementwise.h"

#include "backends/simt/layout/axes.h"

namespace hotops::simt {

Elementwise::Elementwise(const ops::FormulaSpec& spec) : y_offset_(spec.y_offset()) {
  const Operand &out = spec.out, &input = spec.x, other = shifted(spec.y, y_offset_);
  const ElementwiseKernels kernels = elementwise_kernels(spec.formula.index, out.dtype);
  const int rank = out.rank(), element = size_of(out.dtype), width = 16 / element;
  const Axes axes = Axes::in_memory_order(
      out.shape, {byte_strides(out, rank), byte_strides(input, rank), byte_strides(other, rank)});
  const auto repeats = [&](int tensor) {
    return spec.formula.family == ops::Family::kBinary && axes[0].strides[tensor] == 0;
  };
  const auto has_packs = [&](int tensor, const Operand& operand) {
    return repeats(tensor) || axes.has_packs(tensor, out.dtype, operand.alignment, width);
  };
  if (axes.rank() <= PackedElementwise::kAxes && axes.splits_into(width) && has_packs(0, out) &&
      has_packs(1, input) && has_packs(2, other)) {
    path_ = Path<PackedElementwise>{{kernels.packed, kUnitThreads},
                                    {{},
                                     repeats(1),
                                     repeats(2),
                                     static_cast<int>(axes[0].size % width),
                                     axes.in_groups_of(width).map<3, PackedElementwise::kAxes>()}};
  } else {
    path_ = Path<StridedElementwise>{{kernels.strided, kUnitThreads},
                                     {{}, out.dtype, element, axes.map<3>()}};
  }
}

}  // namespace hotops::simt
