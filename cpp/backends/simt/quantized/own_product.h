#pragma once

#include "backends/simt/quantized/dense_rows.h"
#include "backends/simt/quantized/product_kernels.h"

namespace hotops::simt::quantized {

// `input @ weights.T + bias` in kernels that read blocks as they lie. With `offsets`, the weights
// have an axis of experts, and may be floats.
class OwnProduct {
 public:
  struct Operands {
    const Operand &input, &weights, &bias, &offsets, &out;
  };
  struct Pointers {
    const void *input, *weights, *bias, *offsets;
    void* out;
  };

  OwnProduct(const Operands& operands, BlockFormat format);

  void run(const Pointers& given, void* stream) const;

 private:
  void describe(const Operands& operands, BlockFormat format);
  void choose_tiles(bool has_offsets);

  DenseRows input_, weights_;
  ProductParams params_{};
  int64_t listed_bytes_ = 0;
  Launch<ProductParams> list_, multiply_;
};

}  // namespace hotops::simt::quantized
