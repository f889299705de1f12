#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

struct Rotation {
  int64_t head_size;
  int64_t first;  // of the features that turn
  int64_t pairs;
  bool is_neox;
  bool inverse;
};

// Turns a token's heads in place. `angles` is its row of the cache, and `scratch` has room for two
// such rows, both in the dtype's accumulation type.
using RotaryKernel = void (*)(const Rotation& rotation, void* heads, int64_t head_count,
                              const void* angles, void* scratch);

HOTOPS_DECLARE_PER_ISA(RotaryKernel rotary_kernel(DType dtype))

}  // namespace hotops::cpu
