#pragma once

#include "backends/simt/launch.h"
#include "backends/simt/quantized/conversion_kernels.h"
#include "core/operand.h"

namespace hotops::simt::quantized {

// One launch between floats of any strides and their blocks.
class BlockConversion {
 public:
  static BlockConversion to_blocks(const Operand& blocks, const Operand& values,
                                   BlockFormat format);
  // `blocks` has dense rows with the format's alignment.
  static BlockConversion to_values(const Operand& blocks, const Operand& values,
                                   BlockFormat format);

  void run(const void* blocks, const void* values, void* stream) const;

 private:
  BlockConversion(Kernel<ConversionParams> kernel, int threads_per_block, const Operand& blocks,
                  const Operand& values, BlockFormat format);

  Launch<ConversionParams> launch_;
  int threads_per_block_;
  ConversionParams params_{};
};

}  // namespace hotops::simt::quantized
