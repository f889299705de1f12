#include "backends/device/strides.h"

#include <algorithm>
#include <bit>

namespace hotops::device {

Shape element_strides(const Operand& tensor, int rank) {
  Shape strides = tensor.strides;
  while (strides.rank() < rank) strides.insert(0, 0);
  return strides.last(rank);
}

int alignment_after(int alignment, int64_t bytes) {
  return std::countr_zero(static_cast<uint64_t>(bytes | 1 << std::min(alignment, kFullyAligned)));
}

}  // namespace hotops::device
