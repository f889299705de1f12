#include "backends/simt/device/dialect.cuh"
#include "backends/simt/runtime.h"

namespace {

struct NoParams {};
__global__ void do_nothing(NoParams) {}

}  // namespace

void hotops::device::launch_bare(int count) {
  using namespace simt;
  const Grid grid{1, static_cast<unsigned>(device_limits().warp), 0};
  for (int done = 0; done < count; ++done) submit(do_nothing, grid, nullptr, NoParams{});
  check_launch();
}
