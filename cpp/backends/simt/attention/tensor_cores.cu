#include "backends/simt/attention/kernels.h"
#include "backends/simt/device/dialect.cuh"

#if HOTOPS_HAS_TENSOR_CORES
#include "backends/simt/attention/tensor_cores.cuh"
#endif

namespace hotops::simt::attention {

#if HOTOPS_HAS_TENSOR_CORES

namespace {

template <class Shape>
__global__ void __launch_bounds__(TensorCoreShared<Shape>::kBlock, Shape::kBlocksPerProcessor)
    attend_on_tensor_cores(const Params p) {
#if HOTOPS_USES_SM80
  auto& shared = *reinterpret_cast<TensorCoreShared<Shape>*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows > 0) TensorCoreTiler<Shape>(p, shared).run();
  }
#else
  __trap();
#endif
}

template <class Shape>
Path path_for() {
  using Shared = TensorCoreShared<Shape>;
  static_assert(sizeof(Shared) <= 99 << 10, "what every card from sm_80 on gives a block");
  return {kernel_of(attend_on_tensor_cores<Shape>),
          Shared::kBlock,
          sizeof(Shared),
          Shared::kRows,
          Shared::kKeys,
          Shape::kBlocksPerProcessor};
}

}  // namespace

Path tensor_core_path(const Description& plan, int64_t rows, int generation) {
  if (!is_16_bit_float(plan.query.dtype) || !ptx::can_run_on(generation)) return {};
  const int64_t size = greater(plan.key_size, plan.value_size);
  if (rows <= kFewRows) {
    return size <= 64    ? path_for<FewRows<64>>()
           : size <= 128 ? path_for<FewRows<128>>()
           : size <= 256 ? path_for<FewRows<256>>()
                         : path_for<WideHeads<16>>();
  }
  return size <= 64                              ? path_for<ManyRows<64, 64>>()
         : size <= 128                           ? path_for<ManyRows<128, 128>>()
         : size <= 192 && plan.value_size <= 128 ? path_for<ManyRows<192, 128>>()
         : size <= 256                           ? path_for<ManyRows<256, 256>>()
                                                 : path_for<WideHeads<32>>();
}

#else

Path tensor_core_path(const Description&, int64_t, int) { return {}; }

#endif

}  // namespace hotops::simt::attention
