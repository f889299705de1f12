#pragma once

#include "backends/simt/layout/index_map.h"
#include "backends/simt/packed/layout.h"
#include "core/dtype.h"

namespace hotops::simt::packed {

constexpr int kMoveThreads = 128;

// A block of threads writes a record.
struct PackParams {
  char* panels;
  const uint8_t* source;
  Panels packed;
  ops::BlockLayout layout;
  int64_t records;                                 // of all experts
  int64_t expert_stride, row_stride, byte_stride;  // of the source
};
Kernel<PackParams> pack_kernel();

// A thread writes a byte of a row of blocks. A row that does not exist has all bits set.
struct UnpackParams {
  uint8_t* out;
  const char *panels, *indices;  // without indices, it takes all rows of all experts
  DType index_dtype;
  Panels packed;
  ops::BlockLayout layout;
  int64_t row_bytes, byte_stride;
  Divisor row_blocks, block_bytes;
  IndexMap<2> rows;  // bytes into `out` and `indices`
};
Kernel<UnpackParams> unpack_kernel();

// A block of threads writes the floats of two records, into dense, aligned rows.
struct DequantizeParams {
  char* out;
  const char* panels;
  DType dtype;
  Panels packed;
  Divisor panel_blocks;
  int64_t blocks;
};
constexpr int kDequantizedRecords = kMoveThreads / (2 * kLanes);
Kernel<DequantizeParams> dequantize_kernel();

}  // namespace hotops::simt::packed
