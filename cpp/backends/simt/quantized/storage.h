#pragma once

// Kernels read a row of weights in pieces. A piece is two octets of consecutive values, which in
// most block formats share their bytes, as low and high nibbles, and so lie apart in the row.

#include "backends/simt/kernel.h"
#include "core/arithmetic.h"
#include "core/dtype.h"
#include "ops/blocks.h"

namespace hotops::simt::quantized {

using ops::BlockFormat;

constexpr int kOctet = 8, kPieceValues = 2 * kOctet;

// What every block of an array has, if the first does.
constexpr int alignment_of(BlockFormat format) {
  const int bytes = ops::block_bytes(format) | kPackBytes;
  return bytes & -bytes;
}

// From a piece's first octet to its second.
constexpr uint8_t gap_of(BlockFormat format) {
  const ops::BlockPart low = ops::layout_of(format).low;
  return low.bits == 8 ? kOctet : low.run;
}

struct Storage {
  static constexpr Storage of(DType dtype, BlockFormat format) {
    return {dtype, format, dtype == DType::kUInt8 ? gap_of(format) : uint8_t{kOctet}};
  }
  constexpr bool has_blocks() const { return dtype == DType::kUInt8; }

  DType dtype;         // a float, or uint8 for blocks
  BlockFormat format;  // of blocks
  uint8_t gap;
};

// The place in its row of a piece's first value.
template <class Index>
constexpr Index start_of(Index piece, int gap) {
  return piece * kOctet + (piece * kOctet & -static_cast<Index>(gap));
}

}  // namespace hotops::simt::quantized
