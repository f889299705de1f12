#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/sampling/passes.h"

namespace hotops::cpu {

struct Draw {
  int64_t top_k;  // below 1 it keeps all
  double top_p;
  bool is_joint;
  uint64_t seed, offset, place;  // together they choose the random numbers
};

// Draws from a dense row of float32 or float64 logits, without sorting it.
template <class W>
class Sampler {
 public:
  explicit Sampler(int64_t vocabulary)
      : passes_(HOTOPS_FOR_ACTIVE_ISA(sampling_passes<W>)()), vocabulary_(vocabulary) {}

  int64_t scratch_bytes() const;
  int64_t draw(const W* logits, const Draw& draw, std::byte* scratch) const;

 private:
  int64_t token_at_rank(const W* logits, int64_t rank, int64_t* candidates) const;

  SamplingPasses<W> passes_;
  int64_t vocabulary_;
};

}  // namespace hotops::cpu
