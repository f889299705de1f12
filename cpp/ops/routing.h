#pragma once

// What topk_softmax, topk_sigmoid and grouped_topk all reduce to.

#include "core/schema.h"
#include "ops/epilogue.h"
#include "ops/scoring.h"

namespace hotops::ops {

// A weight is a logit's score. Experts rank by score plus bias, or without a bias by logit.
struct Routing {
  const Operand &logits, &bias, &is_padding, &weights, &choices, &places;
  Scoring scoring;
  bool renormalizes;
  int64_t groups = 1, kept_groups = 1;  // only a call with a bias leaves any out
};

struct RoutingArgs {
  const void *logits, *bias, *is_padding;
  void *weights, *choices, *places;
  double scale;
  void* stream;
};

template <class Spec>
Routing routing_of(const Spec& s) {
  if constexpr (requires { s.topk_group; }) {
    const Scoring scoring = s.scoring_func == 0 ? Scoring::kNone : Scoring::kSigmoid;
    return {s.scores, s.bias,  kAbsent,       s.topk_values,      s.topk_indices,
            kAbsent,  scoring, s.renormalize, s.num_expert_group, s.topk_group};
  } else if constexpr (requires { s.topk_ids; }) {
    return {s.gating_output, s.e_score_correction_bias, s.is_padding,      s.topk_weights,
            s.topk_ids,      s.token_expert_indices,    Scoring::kSigmoid, s.renormalize};
  } else {
    return {s.gating_output,   s.bias,         s.is_padding,
            s.topk_weights,    s.topk_indices, s.token_expert_indices,
            Scoring::kSoftmax, s.renormalize};
  }
}

template <class Args>
RoutingArgs routing_args_of(const Args& a) {
  if constexpr (requires { a.topk_values; }) {
    return {
        a.scores, a.bias, nullptr, a.topk_values, a.topk_indices, nullptr, a.routed_scaling_factor,
        a.stream};
  } else if constexpr (requires { a.topk_ids; }) {
    return {
        a.gating_output,        a.e_score_correction_bias, a.is_padding, a.topk_weights, a.topk_ids,
        a.token_expert_indices, a.routed_scaling_factor,   a.stream};
  } else {
    return {a.gating_output,        a.bias, a.is_padding, a.topk_weights, a.topk_indices,
            a.token_expert_indices, 1,      a.stream};
  }
}

// For a call whose `weights` say how many experts to choose.
void check_routing(const Routing& routing);

// Throws unless an attribute is from `lowest` to `highest`.
void expect_within(const char* name, int64_t value, int64_t lowest, int64_t highest);

}  // namespace hotops::ops
