#pragma once

#include "backends/device/strides.h"
#include "backends/simt/launch.h"
#include "backends/simt/layout/axes.h"
#include "backends/simt/quantized/conversion_kernels.h"
#include "core/operand.h"

namespace hotops::simt::quantized {

// One launch between floats of any strides and their blocks.
class BlockConversion {
 public:
  static BlockConversion to_blocks(const Operand& blocks, const Operand& values,
                                   BlockFormat format) {
    return {quantize_kernel(), kPackers, blocks, values, format};
  }

  // `blocks` has dense rows with the format's alignment.
  static BlockConversion to_values(const Operand& blocks, const Operand& values,
                                   BlockFormat format) {
    return {dequantize_kernel(), ops::block_length(format) / kPieceValues, blocks, values, format};
  }

  void run(const void* blocks, const void* values, void* stream) const {
    ConversionParams p = params_;
    p.blocks = static_cast<char*>(const_cast<void*>(blocks));
    p.values = static_cast<char*>(const_cast<void*>(values));
    launch_(ceil_div(p.places.count * threads_per_block_, kConversionThreads), stream, p);
  }

 private:
  BlockConversion(Kernel<ConversionParams> kernel, int threads_per_block, const Operand& blocks,
                  const Operand& values, BlockFormat format)
      : launch_(kernel, kConversionThreads), threads_per_block_(threads_per_block) {
    Shape shape = values.shape;
    Shape block_strides = blocks.strides, value_strides = byte_strides(values, values.rank());
    params_.format = format;
    params_.pieces = ops::block_length(format) / kPieceValues;
    params_.gap = gap_of(format);
    params_.dtype = values.dtype;
    params_.has_packs = has_aligned_rows(values, kPackBytes);
    params_.byte_stride = block_strides[-1];
    params_.value_stride = value_strides[-1];
    shape[-1] /= ops::block_length(format);
    block_strides[-1] *= ops::block_bytes(format);
    value_strides[-1] *= ops::block_length(format);
    params_.places = Axes::row_major(shape, {block_strides, value_strides}).map<2>();
  }

  Launch<ConversionParams> launch_;
  int threads_per_block_;
  ConversionParams params_{};
};

}  // namespace hotops::simt::quantized
