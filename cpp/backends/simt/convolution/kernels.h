#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "ops/convolution_piece.h"

namespace hotops::simt {

// A thread takes one position of one channel. The pointers already have the piece's offsets.
struct ConvolutionParams {
  ops::ConvolutionPiece piece;
  const void *input, *weight, *bias;
  void* out;
  int64_t units;
  Divisor lengths[5];  // of the last axis, the two before it, a group's channels, and the groups
  int64_t pitch;       // of patches
  bool only_mends;     // the direct kernel takes only those outputs at the edges that are NaN
};

// Its channels are the outputs', and it writes their sums.
Kernel<ConvolutionParams> direct_convolution_kernel();

// Its channels are the input's, and `out` gets [images, groups, channels, taps, pitch] of patches.
Kernel<ConvolutionParams> patch_kernel(DType dtype);

}  // namespace hotops::simt
