#pragma once

#include <algorithm>
#include <bit>

#include "core/operand.h"

namespace hotops::device {

// A tensor's strides once it is broadcast to `rank` axes.
inline Shape element_strides(const Operand& tensor, int rank) {
  Shape strides = tensor.strides;
  while (strides.rank() < rank) strides.insert(0, 0);
  return strides.last(rank);
}

// Lowers an alignment class to what survives adding any multiple of `bytes`.
inline int alignment_after(int alignment, int64_t bytes) {
  return std::countr_zero(static_cast<uint64_t>(bytes | 1 << std::min(alignment, kFullyAligned)));
}

// For planning on the tensor of the same strides that starts `bytes` further on.
inline Operand shifted(Operand tensor, int64_t bytes) {
  tensor.alignment = static_cast<uint8_t>(alignment_after(tensor.alignment, bytes));
  return tensor;
}

// Whether each row along the last axis is dense, and starts at a multiple of `alignment` bytes.
inline bool has_aligned_rows(const Operand& tensor, int alignment) {
  if (tensor.empty()) return true;
  int64_t address_bits = 1 << tensor.alignment;
  for (const int64_t stride : byte_strides(tensor, tensor.rank() - 1, 1)) address_bits |= stride;
  return address_bits % alignment == 0 && (tensor.shape[-1] == 1 || tensor.strides[-1] == 1);
}

}  // namespace hotops::device
