#pragma once

// What launching a kernel needs of the vendor's runtime, beside what every accelerator has.

#include "backends/device/runtime.h"

namespace hotops::simt {

using namespace device;

struct DeviceLimits {
  int processors;
  int warp;
  int max_threads;
  int max_blocks;
  int plain_shared_bytes;  // for a block that has not reserved more
  int max_shared_bytes;
  int generation;  // the major compute capability
  bool has_ordered_allocator;
};
const DeviceLimits& device_limits();

// Lets `kernel` be launched with that much dynamic shared memory.
void reserve_shared_memory(const void* kernel, int bytes);
void check_launch();

}  // namespace hotops::simt
