#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

enum class Activation { kRelu, kSigmoid, kSilu, kGelu, kGeluTanh };

using ActivationKernel = void (*)(void* out, const void* input, int64_t count);
using GatedKernel = void (*)(void* out, const void* gate, const void* up, int64_t count);

// Only kRelu takes integers.
HOTOPS_DECLARE_PER_ISA(ActivationKernel activation_kernel(Activation activation, DType dtype))
HOTOPS_DECLARE_PER_ISA(GatedKernel silu_and_mul_kernel(DType dtype))

}  // namespace hotops::cpu
