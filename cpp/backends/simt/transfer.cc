#include "backends/device/transfer.h"

#include "backends/simt/launch.h"
#include "backends/simt/layout/units.h"
#include "backends/simt/layout/words.h"
#include "backends/simt/transfer/copy_kernels.h"

namespace hotops::simt {
namespace {

template <class Params>
Transfer::Submit launching(Kernel<Params> kernel, int threads, int64_t blocks, const Params& plan) {
  return
      [launch = Launch(kernel, threads), blocks, plan](char* to, const char* from, void* stream) {
        Params params = plan;
        params.to = to;
        params.from = from;
        launch(blocks, stream, params);
      };
}

Transfer::Submit by_tiles(const Axes& axes, int read_axis, DType to, DType from) {
  const int side = TiledCopy::tile_side(size_of(from));
  const auto tiled = [side](const Axes::Axis& axis) {
    return TiledCopy::Axis{axis.size, axis.strides[0], axis.strides[1],
                           Divisor::of(ceil_div(axis.size, side))};
  };
  const TiledCopy plan{nullptr,
                       nullptr,
                       Conversion::between(to, from),
                       tiled(axes[0]),
                       tiled(axes[read_axis]),
                       axes.without(read_axis).without(0).map<2>()};
  return launching(tiled_copy_kernel(to, from), TiledCopy::kThreads,
                   plan.planes.count * plan.read.tiles.value * plan.written.tiles.value, plan);
}

Transfer::Submit by_words(const Axes& axes, const Operand& to, const Operand& from) {
  const Words words(axes, to.dtype, to.alignment, from.alignment);
  // A launch is quicker to submit, but the runtime copies an odd size or address at full speed.
  if (words.is_odd_block()) {
    return
        [bytes = words.axes.count() * words.bytes](char* target, const char* source, void* stream) {
          if (target != source) copy_bytes(target, source, bytes, Direction::kWithinDevice, stream);
        };
  }
  return launching(word_copy_kernel(), kUnitThreads, blocks_for_units(words.axes.count()),
                   {nullptr, nullptr, words.bytes, words.axes.map<2>()});
}

bool converts_in_packs(const Axes& axes, int tensor, const Operand& operand) {
  return is_float(operand.dtype) && size_of(operand.dtype) <= 4 &&
         axes.has_packs(tensor, operand.dtype, operand.alignment, kConvertedPack);
}

Transfer::Submit by_conversion(const Axes& axes, const Operand& to, const Operand& from) {
  const bool packs = converts_in_packs(axes, 0, to) && converts_in_packs(axes, 1, from) &&
                     axes.splits_into(kConvertedPack);
  const int width = packs ? kConvertedPack : 1;
  const ConvertingCopy plan{nullptr, nullptr, Conversion::between(to.dtype, from.dtype),
                            static_cast<int>(axes[0].size % width),
                            axes.in_groups_of(width).map<2>()};
  return launching(
      packs ? packed_conversion_kernel(to.dtype, from.dtype) : converting_copy_kernel(),
      kUnitThreads, blocks_for_units(plan.units.count), plan);
}

// In at most one launch.
Transfer::Submit plan_transfer(const Operand& to, const Operand& from) {
  const Axes axes =
      Axes::in_memory_order(to.shape, {byte_strides(to, to.rank()), byte_strides(from, to.rank())});
  if (axes.count() == 0) return [](char*, const char*, void*) {};
  if (const int read_axis = transposed_axis(axes); read_axis != 0) {
    return by_tiles(axes, read_axis, to.dtype, from.dtype);
  }
  return to.dtype == from.dtype ? by_words(axes, to, from) : by_conversion(axes, to, from);
}

}  // namespace
}  // namespace hotops::simt

hotops::device::Transfer::Transfer(const Operand& to, const Operand& from)
    : submit_(simt::plan_transfer(to, from)) {}
