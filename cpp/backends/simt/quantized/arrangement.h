#pragma once

// How the kernels that split a sum among their warps share out a product. It follows from shapes
// and from the device's limits alone, so a call always adds in the same order.

#include "backends/simt/quantized/product_kernels.h"

namespace hotops::simt::quantized {

// `p` describes the product, and gets the arrangement of a block.

// The rows of the weight for a block.
int arrange_packed_rows(ProductParams& p, int tile_rows);

struct PipelinedBlock {
  int tile_rows, weights, threads, shared_bytes;
};
PipelinedBlock arrange_pipelined(ProductParams& p, bool has_offsets);

}  // namespace hotops::simt::quantized
