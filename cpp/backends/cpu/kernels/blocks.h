#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"
#include "ops/blocks.h"

namespace hotops::cpu {

using QuantizeKernel = void (*)(uint8_t* blocks, const float* values, int64_t value_count);
using DequantizeKernel = void (*)(float* values, const uint8_t* blocks, int64_t value_count);
// The greatest magnitude among the values that are finite.
using MagnitudeKernel = double (*)(const void* values, int64_t count);

HOTOPS_DECLARE_PER_ISA(MagnitudeKernel magnitude_kernel(DType dtype))
HOTOPS_DECLARE_PER_ISA(QuantizeKernel quantize_kernel(ops::BlockFormat format))
HOTOPS_DECLARE_PER_ISA(DequantizeKernel dequantize_kernel(ops::BlockFormat format))

}  // namespace hotops::cpu
