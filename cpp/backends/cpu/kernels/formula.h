#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// The number is read as an integer or a float, like the elements.
using FormulaKernel = void (*)(void* out, const void* x, const void* y, int64_t count,
                               int64_t integer, double real);

HOTOPS_DECLARE_PER_ISA(FormulaKernel formula_kernel(int formula, DType dtype))

}  // namespace hotops::cpu
