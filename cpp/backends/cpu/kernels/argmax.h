#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

using ArgmaxKernel = int64_t (*)(const void* input, int64_t count);

HOTOPS_DECLARE_PER_ISA(ArgmaxKernel argmax_kernel(DType dtype))

}  // namespace hotops::cpu
