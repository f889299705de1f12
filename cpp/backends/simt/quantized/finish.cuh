#pragma once

// The epilogue, for kernels that have a gate and its partner in one thread.

#include "backends/simt/device/words.cuh"
#include "backends/simt/kernels/gate.cuh"
#include "backends/simt/quantized/tiles.cuh"

namespace hotops::simt::quantized {

// The row of the weight at which group `group` of eight starts, of those for the columns of `out`
// from `first` on. Under a gate, the odd groups are the partners of the even ones.
__device__ __forceinline__ int64_t start_of_group(const ProductParams& p, int64_t first,
                                                  int group) {
  if (p.gate == ops::Gate::kNone) return first + group * kOctet;
  return first + group / 2 * kOctet + group % 2 * p.columns;
}

// Of the columns of `out`, for `weights` rows of the weight.
__device__ __forceinline__ int columns_for(const ProductParams& p, int weights) {
  return p.gate == ops::Gate::kNone ? weights : weights / 2;
}

// Adds `count` elements to the first of `sums`. It asks for all before it waits for any.
template <int kCount>
__device__ __forceinline__ void add_elements(float (&sums)[kCount], const void* data, DType dtype,
                                             int64_t first, int64_t stride, int count) {
  const int bytes = dtype == DType::kFloat32 ? 4 : 2;
  const char* at = static_cast<const char*>(data) + first * bytes;
  uint32_t bits[kCount] = {};
#pragma unroll
  for (int i = 0; i < kCount; ++i, at += stride * bytes) {
    if (i < count) bits[i] = bytes == 4 ? load_word<uint32_t>(at) : load_word<uint16_t>(at);
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) sums[i] += float_from_bits(bits[i], dtype);
}

// Gives the results for a line of the task, from `column` on, and the place of the first in `out`.
// `partners` count only under a gate.
template <int kCount>
__device__ __forceinline__ int64_t finish(const ProductParams& p, const Task& task, int line,
                                          int64_t column, float (&sums)[kCount],
                                          float (&partners)[kCount]) {
  const RowPlaces at = p.rows(task.row(line));
  const int count = static_cast<int>(lesser(p.columns - column, kCount));
  const bool has_gate = p.gate != ops::Gate::kNone;
  if (task.has_bias(p)) {
    const int64_t first = task.bias(p, at, column);
    add_elements(sums, p.bias, p.bias_dtype, first, p.bias_stride, count);
    if (has_gate) {
      add_elements(partners, p.bias, p.bias_dtype, first + p.columns * p.bias_stride, p.bias_stride,
                   count);
    }
  }
  if (has_gate) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = activate(p.gate, sums[i]) * partners[i];
  }
  if (p.residual != nullptr) {
    add_elements(sums, p.residual, p.residual_dtype, at[kInResidual] + column * p.residual_stride,
                 p.residual_stride, count);
  }
  return at[kInOut] + column * p.out_stride;
}

}  // namespace hotops::simt::quantized
