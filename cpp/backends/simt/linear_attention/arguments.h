#pragma once

// Describes the arguments of causal_conv1d and gated_delta_rule to their kernels.

#include "backends/simt/linear_attention/kernels.h"
#include "ops/linear_attention.h"

namespace hotops::simt {

inline SplitTensor split_tensor(const Operand& tensor, int64_t inner_length, int trailing,
                                int leading = 1) {
  const ops::SplitStrides strides(tensor, inner_length, trailing, leading);
  return {nullptr, strides.first, strides.outer, strides.inner, strides.last, tensor.dtype};
}

inline void bind(SplitTensor& tensor, const void* data) { tensor.data = const_cast<void*>(data); }

template <class Spec>
StatefulBatch batch_of(const Spec& spec) {
  return {Strided::of(spec.cu_seqlens),
          Strided::of(spec.state_indices),
          Strided::of(spec.has_initial_state),
          spec.cu_seqlens.shape[0] - 1,
          spec.out.shape[0],
          spec.states.shape[0]};
}

template <class Args>
void bind_batch(StatefulBatch& batch, const Args& args) {
  batch.starts.bind(args.cu_seqlens);
  batch.indices.bind(args.state_indices);
  batch.flags.bind(args.has_initial_state);
}

}  // namespace hotops::simt
