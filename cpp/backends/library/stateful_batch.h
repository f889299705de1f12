#pragma once

#include "backends/library/segments.h"
#include "backends/library/tables.h"

namespace hotops::library {

// A ragged batch whose sequences each have a slot of `states`. It has a sequence and a token.
class StatefulBatch {
 public:
  template <class Spec>
  StatefulBatch(Composer& composer, const Spec& spec)
      : StatefulBatch(Segments(composer[spec.cu_seqlens], spec.out.shape[0]), composer[spec.states],
                      composer[spec.state_indices], composer[spec.has_initial_state]) {}

  // `[batch, ...]`, in float32.
  Value initial_states() const;
  // Only for the sequences that have tokens and a slot.
  void store_states(const Value& last) const;
  // From `[tokens, n]`. Padding gets 0, and a sequence whose slot does not exist NaN.
  void store_results(const Value& out, const Value& results) const;

  const Segments sequences;

 private:
  StatefulBatch(const Segments& segments, const Value& states, const Value& state_indices,
                const Value& has_initial_state);

  Value states_, has_initial_state_, is_padding_;
  Index slots_;
};

}  // namespace hotops::library
