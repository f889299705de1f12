#pragma once

#include "backends/device/conversion.h"
#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"

namespace hotops::simt {

using device::Conversion;

// A unit is the part of a run of adjacent elements that lies in one aligned window.
struct FillParams {
  static constexpr int kWindowBytes = 16;

  char* out;          // the lowest address of the first run
  const char* value;  // on the device, or null
  uint64_t bits;      // the element, if `value` is null
  Conversion conversion;
  int64_t run_bytes;
  Divisor windows;  // the most that a run touches
  IndexMap<1> runs;
};

Kernel<FillParams> fill_kernel();

}  // namespace hotops::simt
