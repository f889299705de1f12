#pragma once

#include "core/dtype.h"

namespace hotops::ops {

// For ranking floats by their bits: any larger magnitude is NaN. It is 0 for an integer.
static constexpr uint64_t infinity_bits(DType dtype) {
  if (!is_float(dtype)) return 0;
  if (is_16_bit_float(dtype)) return dtype == DType::kFloat16 ? 0x7c00 : 0x7f80;
  return dtype == DType::kFloat32 ? 0x7f800000 : 0x7ff0000000000000;
}

}  // namespace hotops::ops
