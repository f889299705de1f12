#include "backends/simt/layout/words.h"

#include <bit>

namespace hotops::simt {
namespace {

int widest_word(const Axes& axes, int element, int to_alignment, int from_alignment) {
  if (axes[0].strides != decltype(axes[0].strides){element, element}) return element;
  const uint64_t bits = axes[0].size * element | axes.run_alignment(0, to_alignment) |
                        axes.run_alignment(1, from_alignment);
  return 1 << std::countr_zero(bits);
}

}  // namespace

Words::Words(const Axes& elements, DType dtype, int to_alignment, int from_alignment)
    : bytes(widest_word(elements, size_of(dtype), to_alignment, from_alignment)),
      axes(elements.in_groups_of(bytes / size_of(dtype))) {}

bool Words::is_odd_block() const {
  return bytes < 16 && axes.rank() == 1 && axes[0].strides[0] == bytes &&
         axes[0].strides[1] == bytes;
}

int transposed_axis(const Axes& axes) {
  // Below this most of a tile's threads would idle, and the caches gather short runs anyway.
  constexpr int64_t kShortest = 16;
  if (axes[0].size < kShortest) return 0;
  int closest = 0;
  for (int axis = 1; axis < axes.rank(); ++axis) {
    const int64_t step = magnitude(axes[axis].strides[1]);
    if (axes[axis].size < kShortest || step == 0) continue;
    if (step < magnitude(axes[closest].strides[1])) closest = axis;
  }
  return closest;
}

}  // namespace hotops::simt
