#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// `weight` and `bias` are in the dtype's accumulation type, or null. `out` may be `input`.
using RmsNormKernel = void (*)(void* out, const void* input, const void* weight, int64_t count,
                               double eps);
using LayerNormKernel = void (*)(void* out, const void* input, const void* weight, const void* bias,
                                 int64_t count, double eps);

using ResidualKernel = void (*)(void* residual, const void* input, int64_t count);

HOTOPS_DECLARE_PER_ISA(ResidualKernel residual_kernel(DType dtype))
HOTOPS_DECLARE_PER_ISA(RmsNormKernel rms_norm_kernel(DType dtype))
HOTOPS_DECLARE_PER_ISA(LayerNormKernel layer_norm_kernel(DType dtype))

}  // namespace hotops::cpu
