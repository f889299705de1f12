#pragma once

#define __global__
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

// Blocks run one at a time, so they can share a static. By the tag in its name, shared.ld gathers
// it with the others into one range to poison.
#define __shared__ static __attribute__((abi_tag("emulated_shared")))

// The launch reads the bound back from the number of no-ops in front of the kernel.
#ifdef __x86_64__
#define __launch_bounds__(threads, ...) \
  __attribute__((patchable_function_entry((threads) / 8, (threads) / 8)))
#else
#define __launch_bounds__(...)
#endif
