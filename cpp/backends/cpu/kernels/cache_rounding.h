#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// Into dense elements of 16 or 8 bits, as ops/cache_rounding.h says. Only float8 takes the scale.
HOTOPS_DECLARE_PER_ISA(void narrow_for_cache(void* to, DType dtype, const float* from,
                                             int64_t count, float scale))

}  // namespace hotops::cpu
