#pragma once

#include <span>

#include "backends/cpu/quantized/plan.h"
#include "ops/product.h"

namespace hotops::cpu {

// Like TunedProduct, for a `b` of blocks, with alpha and beta of 1.
class QuantizedProduct {
 public:
  // Tests clear `may_fuse` to get the kernels of a machine without a byte dot product.
  QuantizedProduct(const ops::Product& product, ops::BlockFormat format, bool may_fuse = true);

  void run(const void* a, const void* b, const void* c, void* out) const;
  // Any number of matrices with the product's strides, each with its own number of rows.
  void run(std::span<const product::Block> matrices) const;

  bool is_long() const { return plan_.nanoseconds > product::kLongNanoseconds; }
  const char* name() const { return plan_.name; }

 private:
  quantized::QuantizedPlan plan_{};
};

}  // namespace hotops::cpu
