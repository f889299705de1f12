#pragma once

#include "backends/cpu/attention/rows.h"

namespace hotops::cpu::HOTOPS_ISA::attending {

using attention::KernelDescriptor;
using attention::Packing;
using attention::Task;

extern const KernelDescriptor kDecode, kDecodeFloat64;
extern const KernelDescriptor kTiles, kTilesFloat64;
extern const KernelDescriptor kTilesOnAmx, kTilesOnAmxStandIn;

template <class W>
bool sums_in(const AttentionPlan& plan) {
  return (plan.query.dtype == DType::kFloat64) == std::is_same_v<W, double>;
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
