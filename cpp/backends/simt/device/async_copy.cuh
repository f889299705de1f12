#pragma once

// Copies from global to shared memory that a thread need not wait for. Where the hardware has none,
// they are done at once.

#include "backends/simt/device/instructions.cuh"

namespace hotops::simt {

// Of 16 aligned bytes. Unless they exist, it reads nothing and writes zeros.
__device__ __forceinline__ void copy_async(void* shared, const void* global, bool exists = true) {
#if HOTOPS_USES_SM80
  ptx::cp_async_16(shared, global, exists ? kPackBytes : 0);
#else
  (exists ? Pack<uint32_t>::load(global) : Pack<uint32_t>{}).store(shared);
#endif
}

// Makes a group, which may be empty, of this thread's copies since the last.
__device__ __forceinline__ void commit_copies() {
#if HOTOPS_USES_SM80
  ptx::cp_async_commit();
#endif
}

// For all of this thread's groups but the last kPending. Other threads also need a barrier.
template <int kPending>
__device__ __forceinline__ void wait_for_copies() {
#if HOTOPS_USES_SM80
  ptx::cp_async_wait<kPending>();
#endif
}

}  // namespace hotops::simt
