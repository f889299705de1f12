#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

constexpr int kMaxTopkThreads = 1024;

// Of two elements, that with the larger key ranks first.
struct TopkKey {
  uint64_t level;  // orders as the values do
  uint64_t place;  // the index inverted, so that the first of equals wins
};

// A block takes a row, and lists and sorts its best elements. Its threads are a power of two.
struct TopkParams {
  const void* input;
  void *values, *indices;
  TopkKey* lists;  // [blocks, listed]
  int64_t input_stride, values_stride, indices_stride;
  int64_t length, k;
  int64_t listed;          // `k`, or `length` where sorting all costs less than a selection
  uint64_t sign_bit;       // 0 for an unsigned integer
  uint64_t infinity_bits;  // 0 for any integer
  int place_bits;          // hold any index
  int digit_bits;          // the log2 of the block's threads
  DType indices_dtype;
  bool wants_largest;
  IndexMap<3> rows;  // of `input`, `values` and `indices`
};

Kernel<TopkParams> topk_kernel(DType dtype);

}  // namespace hotops::simt
