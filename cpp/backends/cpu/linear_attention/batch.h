#pragma once

#include <span>

#include "backends/cpu/rows/per_row.h"

namespace hotops::cpu {

// Reads and checks the sequences of causal_conv1d and gated_delta_rule.
class StatefulBatch {
 public:
  struct Sequence {
    int64_t begin, end, slot;
    bool has_state;
  };
  using Sequences = std::span<const Sequence>;

  template <class Spec>
  explicit StatefulBatch(const Spec& spec)
      : size_(spec.cu_seqlens.shape[0] - 1),
        tokens_(spec.out.shape[0]),
        slots_(spec.states.shape[0]),
        flag_stride_(spec.has_initial_state ? spec.has_initial_state.strides[0] : 0),
        starts_(spec.cu_seqlens),
        indices_(spec.state_indices) {}

  int64_t size() const { return size_; }

  // Those that have tokens and a slot, in order, in the thread's `snapshot_memory`.
  Sequences read(const void* cu_seqlens, const void* state_indices,
                 const void* has_initial_state) const;

  // Calls `body(token)` for each token that none of them has.
  template <class Body>
  void for_each_other_token(Sequences sequences, Body body) const {
    int64_t token = 0;
    for (const Sequence& sequence : sequences) {
      for (; token < sequence.begin; ++token) body(token);
      token = sequence.end;
    }
    for (; token < tokens_; ++token) body(token);
  }

 private:
  int64_t start(const void* cu_seqlens, int64_t place, int64_t least) const;

  int64_t size_, tokens_, slots_, flag_stride_;
  PerRow starts_, indices_;
};

}  // namespace hotops::cpu
