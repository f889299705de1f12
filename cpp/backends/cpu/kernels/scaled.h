#pragma once

// The row kernels of the products whose weights have their scales in tensors of their own.

#include <cstdint>

#include "backends/cpu/isa.h"

namespace hotops::cpu {

// `(code - zero) * scale`, in `groups` of `group_bytes` each.
using WidenCodes = void (*)(float* out, const uint8_t* codes, const float* scales,
                            const float* zeros, int64_t groups, int64_t group_bytes);
// `factor * (factors * sums) + terms`. The last two rows may be null.
using ScaleRow = void (*)(float* out, const float* sums, float factor, const float* factors,
                          const float* terms, int64_t count);

HOTOPS_DECLARE_PER_ISA(WidenCodes widen_codes_kernel(int bits))
HOTOPS_DECLARE_PER_ISA(ScaleRow scale_row_kernel())

}  // namespace hotops::cpu
