#pragma once

// What causal_conv1d and gated_delta_rule share. `Spec` is one of theirs.

#include <cmath>
#include <optional>

#include "ops/checks.h"

namespace hotops::ops {

constexpr int64_t kLargestDeltaKey = 256;

inline void expect_narrow_float(const Operand& tensor) {
  if (tensor && (!is_float(tensor.dtype) || tensor.dtype == DType::kFloat64)) {
    refuse_dtype(tensor, "float32, float16 or bfloat16");
  }
}

template <class Spec>
void expect_batch_with_states(const Spec& spec) {
  const int64_t batch = spec.cu_seqlens.shape[0] - 1;
  if (batch < 0) refuse_shape(spec.cu_seqlens, "one more element than there are sequences");
  expect_dtype(spec.has_initial_state, DType::kBool);
  expect_shape(spec.state_indices, {batch});
  expect_shape(spec.has_initial_state, {batch});
  if (!spec.state_indices && spec.states.shape[0] < batch) {
    refuse_shape(spec.states, "a slot for each of the ", batch, " sequences, or 'state_indices'");
  }
}

// The element strides of a tensor whose axes after the first are `outer * inner` as one axis or
// `outer, inner` as two, and then `trailing` more, which is 0 or 1.
struct SplitStrides {
  SplitStrides(const Operand& tensor, int64_t inner_length, int trailing, int leading = 1) {
    if (!tensor) return;
    if (leading != 0) first = tensor.strides[0];
    if (trailing != 0) last = tensor.strides[-1];
    inner = tensor.strides[-1 - trailing];
    const bool is_split = tensor.rank() - leading - trailing == 2;
    outer = is_split ? tensor.strides[leading] : inner * inner_length;
  }

  int64_t first = 0, outer = 0, inner = 0, last = 0;
};

inline float delta_scale(std::optional<double> given, int64_t key_size) {
  return static_cast<float>(given.value_or(1 / std::sqrt(static_cast<double>(key_size))));
}

}  // namespace hotops::ops
