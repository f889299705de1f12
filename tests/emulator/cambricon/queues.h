#pragma once

#include <cnrt.h>

namespace emulator::cambricon {

// A thread's own queue and the legacy one have each other's numbers in CUDA.
void* stream_of(cnrtQueue_t queue);

}  // namespace emulator::cambricon
