#include "backends/simt/attention/kernels.h"
#include "backends/simt/device/dialect.cuh"

#if HOTOPS_HAS_TENSOR_CORES
#include "backends/simt/attention/tensor_cores.cuh"
#endif

namespace hotops::simt::attention {

#if HOTOPS_HAS_TENSOR_CORES

namespace {

constexpr int kBlocksPerProcessor = 2;

template <class T, int kSize>
__global__ void __launch_bounds__(kThreads, kBlocksPerProcessor)
    attend_on_tensor_cores(const Params p) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
  __trap();
#else
  auto& shared = *reinterpret_cast<TensorCoreShared<kSize>*>(dynamic_shared());
  for (int64_t block = blockIdx.x; block < p.blocks; block += gridDim.x) {
    share_task(p, block, p.tiling.pieces, shared.task);
    if (shared.task.rows > 0) TensorCoreTiler<T, kSize>(p, shared).run();
  }
#endif
}

template <int kSize>
Path path_for(DType dtype) {
  using Shared = TensorCoreShared<kSize>;
  return {dtype == DType::kFloat16 ? kernel_of(attend_on_tensor_cores<Half, kSize>)
                                   : kernel_of(attend_on_tensor_cores<BFloat16, kSize>),
          sizeof(Shared), Shared::kRows, Shared::kKeys, kBlocksPerProcessor};
}

}  // namespace

Path tensor_core_path(DType dtype, int size, int generation) {
  if (!is_16_bit_float(dtype) || !ptx::can_run_on(generation)) return {};
  return size <= 64    ? path_for<64>(dtype)
         : size <= 128 ? path_for<128>(dtype)
                       : path_for<256>(dtype);
}

#else

Path tensor_core_path(DType, int, int) { return {}; }

#endif

}  // namespace hotops::simt::attention
