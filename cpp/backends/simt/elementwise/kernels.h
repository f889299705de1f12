#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

struct ElementwiseArgs {
  void* out;
  const void* input;
  const void* other;  // null if the second number stands for it
  float reals[2];     // the formula's numbers, as floats and as integers
  uint64_t integers[2];
};

// In both maps the tensors are `out`, `input` and `other`, and offsets count bytes.

// A unit is a pack of 16 bytes, made from two of an interleaved input. Few axes keep the launch
// small.
struct PackedElementwise {
  static constexpr int kAxes = 4;

  ElementwiseArgs args;
  bool input_repeats, other_repeats;  // one element serves a whole pack
  int leftover;                       // elements that follow the last pack
  IndexMap<3, kAxes> units;
};

// A unit is one element. The results have the same bits.
struct StridedElementwise {
  ElementwiseArgs args;
  DType dtype;
  int element_bytes;
  IndexMap<3> units;
};

struct ElementwiseKernels {
  Kernel<PackedElementwise> packed;
  Kernel<StridedElementwise> strided;
};
ElementwiseKernels elementwise_kernels(int formula, DType dtype);

}  // namespace hotops::simt
