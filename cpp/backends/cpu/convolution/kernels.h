#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// Steps count elements.
struct BoxAxis {
  int64_t length, to_step, from_step;
};

// Copies along three axes, the last of which is innermost. The two sides share no memory.
using BoxCopier = void (*)(void* to, const void* from, BoxAxis outer, BoxAxis middle,
                           BoxAxis inner);

HOTOPS_DECLARE_PER_ISA(BoxCopier box_copier(DType dtype))

// out[row, i] = bias + the sum of weights[tap] * input[row * input_step + offsets[tap] + i].
// A whole vector must be readable from the start of each run of `input`.
struct Windows {
  float* out;
  const float* input;
  int64_t out_step, input_step, rows, count, taps;
  const int64_t* offsets;
  const float* weights;
  float bias;
};

HOTOPS_DECLARE_PER_ISA(void sum_windows(const Windows& windows))
HOTOPS_DECLARE_PER_ISA(const char* depthwise_name())

}  // namespace hotops::cpu
