// The kernels that prepare for the draws.

#include "backends/simt/device/elements.cuh"
#include "backends/simt/device/reduce.cuh"
#include "backends/simt/sampling/kernels.h"

namespace hotops::simt {
namespace {

__global__ void __launch_bounds__(kMaxSamplingThreads) search_for_nan(const NanSearchParams p) {
  const Logits& logits = p.logits;
  for (int64_t row = blockIdx.x; row < logits.rows; row += gridDim.x) {
    int count = 0;
    for (int token = threadIdx.x; token < logits.vocabulary; token += blockDim.x) {
      const float logit =
          load_float(logits.data, p.dtype, row * logits.row_stride + token * logits.stride);
      count += logit != logit;
    }
    count = reduce(count, blockDim.x, Sum{});
    if (threadIdx.x == 0) p.marks[row] = count != 0;
  }
}

__global__ void __launch_bounds__(UploadParams::kCapacity) upload(const UploadParams p) {
  if (static_cast<int>(threadIdx.x) < p.count) p.to[threadIdx.x] = p.values[threadIdx.x];
}

}  // namespace

Kernel<NanSearchParams> nan_search_kernel() { return kernel_of(search_for_nan); }
Kernel<UploadParams> upload_kernel() { return kernel_of(upload); }

}  // namespace hotops::simt
