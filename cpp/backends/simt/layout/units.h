#pragma once

#include "core/arithmetic.h"

// How the kernels that stream through memory share out their units of work: elements, or packs.

namespace hotops::simt {

constexpr int kUnitThreads = 128;
// Each thread has this many loads in flight.
constexpr int kUnitsPerThread = 4;
constexpr int kUnitsPerBlock = kUnitThreads * kUnitsPerThread;

constexpr int64_t blocks_for_units(int64_t units) { return ceil_div(units, kUnitsPerBlock); }

}  // namespace hotops::simt
