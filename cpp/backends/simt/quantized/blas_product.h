#pragma once

#include "backends/simt/product/step.h"
#include "backends/simt/quantized/dense_rows.h"

namespace hotops::simt::quantized {

// `input @ blocks.T + bias` by the vendor's BLAS. It dequantizes some of the rows of `blocks` at a
// time, to the dtype of `input`.
class BlasProduct {
 public:
  // No tensor is empty.
  BlasProduct(const Operand& input, const Operand& blocks, const Operand& bias, const Operand& out,
              BlockFormat format);

  void run(const void* input, const void* blocks, const void* bias, void* out, void* stream) const;

 private:
  DenseRows blocks_;
  product::OwnedStep step_;
};

}  // namespace hotops::simt::quantized
