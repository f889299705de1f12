#include "emulator/traits.h"

#include "emulated_vendor.h"

// The grid is far smaller than a real card's, so that small tests need the loops over it.
const emulator::Traits emulator::kTraits = {
    .warp_size = kWarpSize,
    .multiprocessors = 2,
    .max_blocks = 7,
    .shared_bytes = 48 << 10,
    .shared_bytes_on_request = 48 << 10,
    .major = 7,
};
