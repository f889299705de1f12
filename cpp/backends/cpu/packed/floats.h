#pragma once

// Packed floats. A panel is a few strips, one after another. A strip is as wide as a cache line of
// sums, and each of its lines holds a step along k, or two of a 16-bit type: float16 one after the
// other, and bfloat16 as a pair for each column, which is how AMX and `vdpbf16ps` read it. Zeros
// pad a strip to whole iterations of any kernel.

#include "backends/cpu/packed/plan.h"
#include "backends/cpu/product/amx.h"

namespace hotops::cpu::HOTOPS_ISA {

constexpr int kPanelStrips = kIsAvx512 ? 4 : 2;
constexpr int kUnrolledUnits = 4;

template <class T>
constexpr int kStripColumns = kCacheLineBytes / sizeof(Wide<T>);

HOTOPS_INLINE int64_t strip_bytes(const WeightForm& form) {
  const int64_t steps =
      round_up(form.inputs, form.dtype == DType::kBFloat16 ? kAmxDepth : kUnrolledUnits);
  return steps * (is_16_bit_float(form.dtype) ? kCacheLineBytes / 2 : kCacheLineBytes);
}

// Each fills in the kernel's part of a plan. The last two take a bfloat16 `a` and weight.
void prepare_fused_floats(packed::Plan& plan);
void prepare_paired_floats(packed::Plan& plan);
void prepare_amx_floats(packed::Plan& plan);

// The rows that a tile of vectors holds.
constexpr int kFloatGroupRows = kVectorBytes == 16 && !kHasManyRegisters ? 2 : 6;

}  // namespace hotops::cpu::HOTOPS_ISA
