#pragma once

#include "backends/simt/layout/divisor.h"
#include "core/arithmetic.h"

namespace hotops::simt {

template <int kTensors>
struct Offsets {
  constexpr int64_t operator[](int tensor) const { return of[tensor]; }

  int64_t of[kTensors];
};

// Finds a position, by its number, in several tensors at once. `Axes::map` makes one.
template <int kTensors, int kAxes = kMaxRank>
struct IndexMap {
  struct Axis {
    Divisor size;
    int64_t strides[kTensors];
  };

  // In the unit of the strides. One axis costs no division.
  constexpr Offsets<kTensors> operator()(int64_t position) const {
    Offsets<kTensors> offsets{};
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int axis = 0; axis < inner_rank; ++axis) {
      const int64_t outer = inner[axis].size.quotient(position);
      const int64_t step = position - outer * inner[axis].size.value;
      for (int i = 0; i < kTensors; ++i) offsets.of[i] += step * inner[axis].strides[i];
      position = outer;
    }
    for (int i = 0; i < kTensors; ++i) offsets.of[i] += position * outermost_strides[i];
    return offsets;
  }

  int64_t count;  // of positions
  int64_t outermost_strides[kTensors];
  int inner_rank;
  Axis inner[kAxes - 1];  // from the fastest
};

}  // namespace hotops::simt
