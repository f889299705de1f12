#pragma once

#include "backends/cpu/packed/weight.h"
#include "ops/pack.h"

namespace hotops::cpu {

// Of each matrix of a packed weight.
inline WeightForm form_of(const Operand& packed) {
  const auto format = ops::format_of(packed.packing);
  const int64_t length = packed.shape[-1];
  return {packed.dtype, format.value_or(ops::BlockFormat{}), packed.shape[-2],
          format ? length / block_bytes(*format) * block_length(*format) : length};
}

}  // namespace hotops::cpu
