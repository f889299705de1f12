#include "backends/simt/product/plain_kernel.h"

#include "backends/simt/device/elements.cuh"
#include "backends/simt/device/reduce.cuh"

namespace hotops::simt::product {
namespace {

// A float32 sum of millions of terms stops growing, so they are added up in runs.
constexpr int kRun = 1024;

__global__ void __launch_bounds__(kPlainThreads) multiply_plainly(const PlainParams p) {
  const int per_block = kPlainThreads / p.width;
  const int group = threadIdx.x / p.width, lane = threadIdx.x % p.width;
  for (int64_t first = int64_t{blockIdx.x} * per_block; first < p.outputs.count;
       first += int64_t{gridDim.x} * per_block) {
    const bool is_active = first + group < p.outputs.count;
    const Offsets<4> at = p.outputs(is_active ? first + group : first);
    const int64_t a = at[0], b = at[1], c = at[2], out = at[3];
    float sum = 0;
    if (is_active) {
      for (int64_t term = lane; term < p.k;) {
        float run = 0;
#pragma unroll 1
        for (int count = 0; count < kRun && term < p.k; ++count, term += p.width) {
          run = fmaf(load_float(p.a, p.a_dtype, a + term * p.a_step),
                     load_float(p.b, p.b_dtype, b + term * p.b_step), run);
        }
        sum += run;
      }
    }
    sum = reduce<kPlainThreads>(sum, p.width, Sum{});
    if (!is_active || lane != 0) continue;
    float value = p.k > 0 ? p.alpha * sum : 0;
    if (p.beta != 0) value = fmaf(p.beta, load_float(p.c, p.c_dtype, c), value);
    store_float(p.out, p.out_dtype, out, value);
  }
}

}  // namespace

Kernel<PlainParams> plain_kernel() { return kernel_of(multiply_plainly); }

}  // namespace hotops::simt::product
