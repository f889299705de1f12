#pragma once

#include <cstddef>

#include "range.h"

namespace emulator {

// Dynamic shared memory, and inaccessible pages on both sides.
[[gnu::visibility("hidden")]] extern const Range shared_arena;

// Of the running block.
bool is_shared_range(const void* address, size_t bytes);

// Starts the sequence of orders that threads run in anew, so that a test repeats by itself.
void restart_thread_orders();

// Of cp.async, when a block starts.
void forget_copies();

}  // namespace emulator
