#pragma once

#include "backends/simt/layout/index_map.h"
#include "backends/simt/quantized/storage.h"

namespace hotops::simt::quantized {

constexpr int kConversionThreads = 128;
// So many threads write a block.
constexpr int kPackers = 4;

struct ConversionParams {
  char *blocks, *values;
  BlockFormat format;
  DType dtype;
  bool has_packs;   // of values
  int pieces, gap;  // of a block
  int64_t byte_stride, value_stride;
  IndexMap<2> places;  // of each block and of its values, in bytes
};

// Takes blocks of any strides.
Kernel<ConversionParams> quantize_kernel();
// Takes dense, aligned blocks, with a thread for each piece.
Kernel<ConversionParams> dequantize_kernel();

}  // namespace hotops::simt::quantized
