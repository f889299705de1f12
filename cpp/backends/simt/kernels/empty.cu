#include "backends/simt/kernels/empty.h"

#include "backends/simt/device/dialect.cuh"

namespace hotops::simt {
namespace {

__global__ void do_nothing(NoParams) {}

}  // namespace

Kernel<NoParams> empty_kernel() { return kernel_of(do_nothing); }

}  // namespace hotops::simt
