#include "backends/cpu/attention/kernels.h"

namespace hotops::cpu::HOTOPS_ISA {

using namespace attending;

const KernelDescriptor* choose_attention_kernel(const AttentionPlan& plan, int64_t queries) {
  // The first that suits and that the machine can run. One of the last two suits any plan.
  static constexpr const KernelDescriptor* kKernels[] = {
      &kDecode,  // lanes run along a head, so keys and values are read where they lie
      &kDecodeFloat64, &kTilesOnAmxStandIn,
#if HOTOPS_VECTOR_BYTES == 64
      &kTilesOnAmx,
#endif
      &kTiles,  // each lane is a query, so the softmax needs no sum across lanes
      &kTilesFloat64,
  };
  for (const KernelDescriptor* kernel : kKernels) {
    if (kernel->suits(plan, queries) && has_features(kernel->features)) return kernel;
  }
  __builtin_unreachable();
}

}  // namespace hotops::cpu::HOTOPS_ISA
