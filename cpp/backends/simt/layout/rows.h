#pragma once

#include "core/operand.h"

namespace hotops::simt {

// Whether each row along the last axis is dense, and starts at a multiple of `alignment` bytes.
inline bool has_aligned_rows(const Operand& tensor, int alignment) {
  if (tensor.empty()) return true;
  int64_t address_bits = 1 << tensor.alignment;
  for (const int64_t stride : byte_strides(tensor, tensor.rank() - 1, 1)) address_bits |= stride;
  return address_bits % alignment == 0 && (tensor.shape[-1] == 1 || tensor.strides[-1] == 1);
}

}  // namespace hotops::simt
