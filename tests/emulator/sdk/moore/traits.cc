#include "emulator/traits.h"

#include "emulated_vendor.h"

const emulator::Traits emulator::kTraits = {
    .warp_size = kWarpSize,
    .multiprocessors = 2,
    .max_blocks = 65535,
    .shared_bytes = 48 << 10,
    .shared_bytes_on_request = 48 << 10,
    .major = 2,
};
