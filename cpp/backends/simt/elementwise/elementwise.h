#pragma once

#include <variant>

#include "backends/simt/elementwise/kernels.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/layout/units.h"
#include "ops/families.h"

namespace hotops::simt {

// The plan of every member of a family: one launch.
class Elementwise {
 public:
  explicit Elementwise(const ops::FormulaSpec& spec)
      : y_offset_(spec.y_offset()), dtype_(spec.out.dtype) {
    const Operand& out = spec.out;
    Operand input = spec.x, other = shifted(spec.y, y_offset_);
    const bool has_pairs = spec.formula.family == ops::Family::kInterleaved;
    if (has_pairs) other.strides[-1] = input.strides[-1] *= 2;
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
    const DType pair = element == 2 ? DType::kInt32 : DType::kInt64;
    const bool reads_packs =
        has_pairs ? y_offset_ == element && axes.has_packs(1, pair, input.alignment, width)
                  : has_packs(1, input) && has_packs(2, other);
    if (axes.rank() <= PackedElementwise::kAxes && axes.splits_into(width) && has_packs(0, out) &&
        reads_packs) {
      path_ =
          Path<PackedElementwise>{{kernels.packed, kUnitThreads},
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

  void run(const ops::FormulaArgs& args) const {
    std::visit(
        [&](const auto& path) {
          auto params = path.params;
          params.args = {
              args.out,
              args.x,
              static_cast<const char*>(args.y) + y_offset_,
              {static_cast<float>(args.first.real), static_cast<float>(args.second.real)},
              {static_cast<uint64_t>(args.integer(args.first, dtype_)),
               static_cast<uint64_t>(args.integer(args.second, dtype_))}};
          path.launch(blocks_for_units(params.units.count), args.stream, params);
        },
        path_);
  }

 private:
  template <class Params>
  struct Path {
    Launch<Params> launch;
    Params params;
  };

  int64_t y_offset_;
  DType dtype_;
  std::variant<Path<PackedElementwise>, Path<StridedElementwise>> path_;
};

}  // namespace hotops::simt
