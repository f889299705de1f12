#pragma once

#include "schemas/top_k_top_p_sampling_from_logits.h"

namespace hotops::ops {

// For a back end that can read the values of per-draw tensors.
void expect_top_k(int64_t top_k);
void expect_probability(const char* name, double value);
void expect_temperature(double temperature);
[[noreturn]] void refuse_nan(int64_t row);

// Throws if a captured call would replay one fresh seed for ever.
void expect_seed_for_graph(const TopKTopPSamplingFromLogits::Args& args);

// From the system on each call, so that forked processes do not share a sequence.
uint64_t fresh_seed();

}  // namespace hotops::ops
