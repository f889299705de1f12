#include "backends/device/runtime.h"

#include "backends/simt/kernels/empty.h"
#include "backends/simt/runtime.h"

void hotops::device::launch_bare(int count) {
  using namespace simt;
  const Kernel<NoParams> kernel = empty_kernel();
  const Grid grid{1, static_cast<unsigned>(device_limits().warp), 0};
  for (int done = 0; done < count; ++done) kernel.submit(kernel.entry, grid, nullptr, {});
  check_launch();
}
