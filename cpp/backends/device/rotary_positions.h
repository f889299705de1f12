#pragma once

#include "core/failure.h"
#include "ops/attention.h"

namespace hotops::device {

// Only a length that is a number can be checked without waiting for the device.
inline void check_rotary_positions(const ops::Attention& plan, int64_t cached) {
  if (!plan.cosines || plan.cached || plan.sequences == 0) return;
  const bool has_window = lesser(plan.window_left, plan.window_right) < ops::Attention::kUnlimited;
  const int64_t positions = greater(plan.appended, has_window ? plan.queries : plan.queries > 0);
  if (positions == 0 || cached + positions <= plan.rotary_rows) return;
  fail(ErrorKind::kValue, "'cache_seqlens' takes the sequences to position ",
       cached + positions - 1, ", expected less than the ", plan.rotary_rows,
       " rows of 'rotary_cos'");
}

}  // namespace hotops::device
