#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/sampling/passes.h"

namespace hotops::cpu {

struct Draw {
  int64_t top_k;  // below 1 it keeps all
  double top_p, temperature, min_p;
  bool is_joint;
  uint64_t seed, offset, place;  // together they choose the random numbers
};

// What a draw gives in place of a token, for a row that has no softmax.
enum NoToken : int64_t { kHoldsNan = -1, kHoldsInfinity = -2, kAllRuledOut = -3 };

// Draws from a dense row of float32 or float64 logits, without sorting it. It stays within the row
// and its scratch even if another thread changes the logits.
template <class W>
class Sampler {
 public:
  explicit Sampler(int64_t vocabulary)
      : passes_(HOTOPS_FOR_ACTIVE_ISA(sampling_passes<W>)()), vocabulary_(vocabulary) {}

  int64_t scratch_bytes() const;
  int64_t draw(const W* logits, const Draw& draw, std::byte* scratch) const;

 private:
  struct Candidate {
    W logit;
    int64_t token;
  };

  int64_t token_at_rank(const W* logits, int64_t rank, Candidate* candidates) const;

  SamplingPasses<W> passes_;
  int64_t vocabulary_;
};

}  // namespace hotops::cpu
