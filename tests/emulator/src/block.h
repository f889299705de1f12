#pragma once

#include <string>

#include "emulator/threads.h"
#include "range.h"

namespace emulator {

[[gnu::visibility("hidden")]] extern const Range fiber_stacks;

// Runs the block in `position`, with a fiber for each thread. Each warp runs as far as it can
// before the next starts, and so does each lane, so that a missing barrier changes the result.
void run_block(void (*run_thread)(), bool descending);

// After a fault. Returns where it happened, as the start of a message; empty outside a kernel.
std::string abandon_block();

std::string describe(const Site& site);

}  // namespace emulator
