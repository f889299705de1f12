#pragma once

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library {

// Each row over its sum, unless that is 0.
inline Value renormalized(const Value& weights) {
  const Value sums = row_sum(weights);
  return weights / select(equal(sums, 0), 1, sums);
}

// The two tables of indices that `topk_softmax` and `topk_sigmoid` give.
template <class Spec>
void store_choices(const Spec& spec, const Value& experts, const Value& to) {
  Composer& composer = *experts.composer;
  const int64_t tokens = experts.shape[0], k = experts.shape[1];
  Value chosen = experts;
  if (spec.is_padding)
    chosen = select(0 < low_word(composer[spec.is_padding]).unsqueezed(1), -1, experts);
  assign(to, chosen);
  assign(composer[spec.token_expert_indices],
         arange(composer, tokens * k).viewed({k, tokens})->swapped(0, 1));
}

}  // namespace hotops::library
