#pragma once

// The two things in a kernel file that plain C++ cannot spell.

#include "backends/simt/kernel.h"
#include "vendor_device.cuh"

#ifdef HOTOPS_EMULATED
#include <emulator/device.h>
#endif

namespace hotops::simt {

// Aligned to 16 bytes.
__device__ inline char* dynamic_shared() {
#ifdef HOTOPS_EMULATED
  return static_cast<char*>(emulator::dynamic_shared());
#else
  extern __shared__ uint4 dynamic_shared_words[];
  return reinterpret_cast<char*>(dynamic_shared_words);
#endif
}

template <class Params>
void submit(void (*entry)(Params), const Grid& grid, void* stream, const Params& params) {
#ifdef HOTOPS_EMULATED
  emulator::launch(entry, grid.blocks, grid.threads, grid.shared_bytes, stream, params);
#else
  entry<<<grid.blocks, grid.threads, grid.shared_bytes,
          static_cast<HOTOPS_RUNTIME(Stream_t)>(stream)>>>(params);
#endif
}

template <class Params>
Kernel<Params> kernel_of(void (*entry)(Params)) {
  return {entry, submit<Params>};
}

}  // namespace hotops::simt
