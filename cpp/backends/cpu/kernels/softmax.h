#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// `out` may be `input`. A 16-bit row needs `scratch` for `count` floats.
using SoftmaxKernel = void (*)(void* out, const void* input, int64_t count, void* scratch);

static constexpr int64_t softmax_scratch_bytes(DType dtype, int64_t count) {
  return is_16_bit_float(dtype) ? count * static_cast<int64_t>(sizeof(float)) : 0;
}

HOTOPS_DECLARE_PER_ISA(SoftmaxKernel softmax_kernel(DType dtype))
// It needs no scratch.
HOTOPS_DECLARE_PER_ISA(SoftmaxKernel log_softmax_kernel(DType dtype))
// Nor does this, which is for float32 and float64.
HOTOPS_DECLARE_PER_ISA(SoftmaxKernel sigmoid_kernel(DType dtype))

}  // namespace hotops::cpu
