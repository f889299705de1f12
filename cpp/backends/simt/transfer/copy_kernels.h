#pragma once

#include "backends/device/conversion.h"
#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"

// In each map, tensor 0 is written and tensor 1 is read, and offsets count bytes.

namespace hotops::simt {

using device::Conversion;

template <int kAxes>
struct WordCopy {
  char* to;
  const char* from;
  int word_bytes;
  IndexMap<2, kAxes> words;
};
Kernel<WordCopy<kMaxRank>> word_copy_kernel();

// Several copies in one launch, each with its own blocks.
struct WordCopies {
  static constexpr int kMaxCopies = 8, kAxes = 3;

  int count;
  int64_t first_blocks[kMaxCopies + 1];
  WordCopy<kAxes> copies[kMaxCopies];
};
Kernel<WordCopies> word_copies_kernel();

struct ConvertingCopy {
  char* to;
  const char* from;
  Conversion conversion;
  int leftover;  // elements that follow the last pack
  IndexMap<2> units;
};
// A unit is one element, of any dtype.
Kernel<ConvertingCopy> converting_copy_kernel();
// A unit is an aligned pack. The dtypes are two different floats of 16 or 32 bits.
constexpr int kConvertedPack = 4;
Kernel<ConvertingCopy> packed_conversion_kernel(DType to, DType from);

// Goes through shared memory, for tensors whose fastest axes differ.
struct TiledCopy {
  static constexpr int kThreads = 256;
  // A tile stays within the shared memory of the smallest device.
  static constexpr int tile_side(int read_bytes) { return read_bytes < 8 ? 64 : 32; }
  struct Axis {
    int64_t size, to_stride, from_stride;
    Divisor tiles;
  };

  char* to;
  const char* from;
  Conversion conversion;
  Axis written, read;  // the fastest of each side
  IndexMap<2> planes;
};
Kernel<TiledCopy> tiled_copy_kernel(DType to, DType from);

}  // namespace hotops::simt
