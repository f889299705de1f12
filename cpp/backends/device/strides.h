#pragma once

#include "core/operand.h"

namespace hotops::device {

// A tensor's strides once it is broadcast to `rank` axes.
Shape element_strides(const Operand& tensor, int rank);

// Lowers an alignment class to what survives adding any multiple of `bytes`.
int alignment_after(int alignment, int64_t bytes);

// For planning on the tensor of the same strides that starts `bytes` further on.
inline Operand shifted(Operand tensor, int64_t bytes) {
  tensor.alignment = static_cast<uint8_t>(alignment_after(tensor.alignment, bytes));
  return tensor;
}

}  // namespace hotops::device
