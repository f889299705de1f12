#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

struct EmbeddingParams {
  static constexpr int kWidenedPack = 4;

  char* out;
  const char* weight;
  const char* indices;
  int64_t rows, row_stride;
  uint64_t missing;  // the bits of a row that `weight` lacks
  DType index_dtype, weight_dtype;
  int word_bytes;     // of the weight in one unit
  IndexMap<3> units;  // bytes into `out`, a row of `weight`, and `indices`
};

// One that widens takes words of one element, or of kWidenedPack.
Kernel<EmbeddingParams> embedding_kernel(bool widens);

}  // namespace hotops::simt
