#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ops/product.h"

namespace hotops::cpu {

// All are float32, or all float64. With a gate there are `2 * count` sums. `residual` may be null,
// or `out`.
using EpilogueKernel = void (*)(void* out, const void* sums, const void* residual, int64_t count);

HOTOPS_DECLARE_PER_ISA(EpilogueKernel epilogue_kernel(ops::Gate gate, DType dtype))

}  // namespace hotops::cpu
