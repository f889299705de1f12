#pragma once

#include "backends/cpu/quantized/kernels.h"

namespace hotops::cpu::HOTOPS_ISA {

// The inner loops that read a packed panel of one format.
struct PackedLoops {
  TileKernels tiles;
  // Writes what the tiles of QuantizedKernels read.
  void (*expand)(std::byte* to, const std::byte* panel, int64_t pieces);
  int64_t most_direct_rows;  // for more, expanding pays
};

const PackedLoops& packed_loops(BlockFormat format, bool is_fused);

}  // namespace hotops::cpu::HOTOPS_ISA
