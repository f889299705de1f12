#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// `alpha` is read as an integer or a float, like the elements. Only `add` uses it.
struct Alpha {
  int64_t integer;
  double real;
};
using ArithmeticKernel = void (*)(void* out, const void* input, const void* other, int64_t count,
                                  Alpha alpha);

HOTOPS_DECLARE_PER_ISA(ArithmeticKernel add_kernel(DType dtype))
HOTOPS_DECLARE_PER_ISA(ArithmeticKernel mul_kernel(DType dtype))

}  // namespace hotops::cpu
