#include "emulator/traits.h"

#include "emulated_vendor.h"

// The grid is far smaller than a real card's, so that small tests need the loops over it.
// Shared memory is the least that any of the vendors' cards has.
const emulator::Traits emulator::kTraits = {
    .warp_size = kWarpSize,
    .multiprocessors = 2,
    .max_blocks = 7,
    .shared_bytes = 28 << 10,
    .shared_bytes_on_request = 28 << 10,
    .major = 7,
};
