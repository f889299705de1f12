#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// Converts dense elements as `cast` describes. `to` may be `from` when their elements are as wide.
using Converter = void (*)(void* to, DType to_dtype, const void* from, DType from_dtype,
                           int64_t count);

HOTOPS_DECLARE_PER_ISA(Converter converter(DType to, DType from))

}  // namespace hotops::cpu
