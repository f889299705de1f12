#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

constexpr int kLinearAttentionThreads = 128;

// A tensor of floats with the axes of an ops::SplitStrides.
struct SplitTensor {
  void* data;
  int64_t first, outer, inner, last;
  DType dtype;
};

struct StatefulBatch {
  Strided starts, indices, flags;  // the last two may be absent
  int64_t size, tokens, slots;
};

// The channels are `outer` and `inner`, and the taps `last`.
struct CausalConvolutionParams {
  StatefulBatch batch;
  SplitTensor input, weight, bias, states, out;
  int64_t channels, width;
  Divisor inner_channels;
  bool applies_silu;
};

// A block takes so many tokens, and a channel for each thread.
constexpr int kCausalTokens = 8;
Kernel<CausalConvolutionParams> causal_convolution_kernel();
// Runs after it. A block takes a sequence, and a channel for each thread.
Kernel<CausalConvolutionParams> causal_state_kernel();

// The key heads are `outer`, the members of their groups `inner`, and a head's elements `last`.
struct DeltaRuleParams {
  StatefulBatch batch;
  SplitTensor q, k, v, a, b, log_rates, step_biases, states, out;
  int64_t heads, group, value_size, state_row_stride;
  int key_size;
  int lanes;  // the threads that share a row of a state: a power of two
  float scale;

  constexpr int rows_per_block() const { return kLinearAttentionThreads / lanes; }
  constexpr int64_t blocks_per_head() const { return (value_size - 1) / rows_per_block() + 1; }
  // The tokens before the first sequence and after the last count as two more.
  constexpr int64_t blocks() const { return (batch.size + 2) * heads * blocks_per_head(); }
};

// A thread holds so many elements of a state, and a block stages so many tokens at a time.
constexpr int kDeltaItems = 16, kDeltaTokens = 12;

constexpr int delta_rule_shared_bytes(int lanes) {
  return kDeltaTokens * (2 * lanes * kDeltaItems + kLinearAttentionThreads / lanes + 2) * 4;
}

Kernel<DeltaRuleParams> delta_rule_kernel();

}  // namespace hotops::simt
