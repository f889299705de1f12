#pragma once

#include "ops/product.h"
#include "schemas/quantized_linear.h"

namespace hotops::ops {

// Here `b` is the uint8 blocks: its row stride parts their bytes, and its column stride their rows.
Product product_of(const QuantizedLinear::Spec& spec);

}  // namespace hotops::ops
