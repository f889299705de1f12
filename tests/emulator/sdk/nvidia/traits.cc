#include "emulator/traits.h"

#include "emulated_vendor.h"

// Shared memory is that of the smallest sm_8x cards.
const emulator::Traits emulator::kTraits = {
    .warp_size = kWarpSize,
    .multiprocessors = 4,
    .max_blocks = 0x7fffffff,
    .shared_bytes = 48 << 10,
    .shared_bytes_on_request = 99 << 10,
    .major = 8,
};
