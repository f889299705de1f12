#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// `weight` is in the dtype's accumulation type. `out` may be `input` or `gate`.
using GatedNormKernel = void (*)(void* out, const void* input, const void* gate, const void* weight,
                                 int64_t count, double eps, bool is_silu);

HOTOPS_DECLARE_PER_ISA(GatedNormKernel gated_norm_kernel(DType dtype))

}  // namespace hotops::cpu
