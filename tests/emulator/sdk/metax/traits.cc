#include "emulator/traits.h"

#include "emulated_vendor.h"

const emulator::Traits emulator::kTraits = {
    .warp_size = kWarpSize,
    .multiprocessors = 3,
    .max_blocks = 0x7fffffff,
    .shared_bytes = 64 << 10,
    .shared_bytes_on_request = 64 << 10,
    .major = 8,
};
