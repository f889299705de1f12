#pragma once

#include "backends/simt/layout/axes.h"

namespace hotops::simt {

// A copy within one dtype, as one of the widest words that both sides allow.
struct Words {
  // Tensor 0 is written and tensor 1 is read, and their strides count bytes. Any other tensor
  // holds indices, which a word must not straddle.
  Words(const Axes& elements, DType dtype, int to_alignment, int from_alignment);

  // Whether both sides are one block of bytes, whose size or address is too odd for wide words.
  bool is_odd_block() const;

  int bytes;
  Axes axes;
};

// The axis along which tensor 1 lies closest, if it is worth reading in tiles, and else 0.
int transposed_axis(const Axes& axes);

}  // namespace hotops::simt
