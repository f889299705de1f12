#pragma once

#include <cstddef>

namespace emulator {

// Of the running block.
bool is_shared_range(const void* address, size_t bytes);

// Starts the sequence of orders that threads run in anew, so that a test repeats by itself.
void restart_thread_orders();

// Of cp.async, when a block starts.
void forget_copies();

}  // namespace emulator
