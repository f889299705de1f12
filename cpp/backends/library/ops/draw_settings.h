#pragma once

// The sampler's settings, each of which is a number, a tensor on the host or one on the device.

#include <optional>

#include "backends/device/workspace.h"
#include "backends/library/composition.h"
#include "backends/library/words.h"
#include "ops/top_k_top_p_sampling_from_logits.h"

namespace hotops::library {

// As a program reads them. Each broadcasts to [draws, 1].
struct DrawSettings {
  // Unless it `is_tempered`, `temperature` and `min_p` are absent.
  DrawSettings(Composer& composer, const ops::TopKTopPSamplingFromLogits::Spec& spec,
               bool is_tempered);

  Value top_k;                      // int32, at least 1
  Value top_p, temperature, min_p;  // float32
  std::array<Words, 2> counters;    // the seed and the offset
  Value place;                      // in the batch, or 0 where that must not matter
};

// Checks those that are on the host, and brings them to a run. It must outlive the submission.
class HostSettings {
 public:
  HostSettings(const ops::TopKTopPSamplingFromLogits::Spec& spec,
               const ops::TopKTopPSamplingFromLogits::Args& args);

  Choice choice;

 private:
  std::optional<device::Workspace> uploaded_;
};

}  // namespace hotops::library
