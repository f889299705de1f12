#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace hotops::cpu {

// Whole vectors of any instruction set.
constexpr int64_t kDeltaKeyStep = 16;
// The rows of a state that go through the tokens together, so that they stay in the first cache.
constexpr int64_t kDeltaRowStep = 16;

// Some tokens of one head. `rows` and `key_size` are multiples of their steps.
struct DeltaTokens {
  float* state;
  int64_t rows, row_stride, key_size, count;
  const float *queries, *keys;  // [count, key_size], normalised
  const float *decays, *betas;  // [count]
  float* values;                // [count, rows]; the results replace them
};

// A token's result has the same bits however its sequence is cut into calls.
HOTOPS_DECLARE_PER_ISA(void apply_delta_rule(const DeltaTokens& tokens))
HOTOPS_DECLARE_PER_ISA(void normalize_head(float* head, int64_t count, float scale))

// out = bias + the sum of rows[j] * (row j of weights), and perhaps its silu.
HOTOPS_DECLARE_PER_ISA(void sum_taps(float* out, const float* const* rows, const float* weights,
                                     int64_t weight_stride, const float* bias, int64_t width,
                                     int64_t count, bool applies_silu))

// Transposes [count, 4], as if `count` were rounded up to whole vectors.
HOTOPS_DECLARE_PER_ISA(void split_four_taps(float* to, int64_t stride, const float* from,
                                            int64_t count))

}  // namespace hotops::cpu
