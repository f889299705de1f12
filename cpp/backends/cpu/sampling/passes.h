#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace hotops::cpu {

constexpr int64_t kSamplingBlock = 256;

// One row's unnormalised probabilities, and their sum over each block.
template <class W>
struct Distribution {
  const W* logits;
  W* weights;
  double* block_sums;
  int64_t size;
};

// The passes over a whole row of float32 or float64 logits.
template <class W>
struct SamplingPasses {
  W (*largest)(const W* logits, int64_t size);  // NaN if there is one
  // The first token from `begin` on with a logit above `floor`, or `size`.
  int64_t (*next_above)(const W* logits, int64_t begin, int64_t size, W floor);
  // These two return the total weight. The first gives each token the exponential of
  // `(logit - peak) * scale`, or 0 if that is below `floor`. The second drops `token` and all that
  // rank after it.
  double (*weigh)(const Distribution<W>& row, W peak, W scale, W floor);
  double (*keep_before)(const Distribution<W>& row, int64_t token);
};

HOTOPS_DECLARE_PER_ISA(template <class W> SamplingPasses<W> sampling_passes())

}  // namespace hotops::cpu
