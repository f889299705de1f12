#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/runtime.h"
#include "core/arithmetic.h"

namespace hotops::simt {

// A kernel that is ready to run on the device that was current when it was planned.
template <class Params>
class Launch {
  static_assert(sizeof(Params) <= 4096, "the most that every vendor takes");

 public:
  Launch() = default;
  // `threads` is a multiple of the device's warp size.
  Launch(Kernel<Params> kernel, int threads, int shared_bytes = 0)
      : kernel_(kernel),
        threads_(threads),
        shared_bytes_(shared_bytes),
        max_blocks_(device_limits().max_blocks) {
    reserve_shared_memory(reinterpret_cast<const void*>(kernel.entry), shared_bytes);
  }

  // The kernel must cover `blocks` with however many it gets.
  void operator()(int64_t blocks, void* stream, const Params& params) const {
    if (blocks == 0) return;
    const Grid grid{static_cast<unsigned>(lesser(blocks, max_blocks_)), threads_, shared_bytes_};
    kernel_.submit(kernel_.entry, grid, stream, params);
    check_launch();
  }

 private:
  Kernel<Params> kernel_{};
  unsigned threads_ = 0;
  unsigned shared_bytes_ = 0;
  int max_blocks_ = 0;
};

}  // namespace hotops::simt
