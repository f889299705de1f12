#pragma once

#include "ops/product.h"
#include "schemas/grouped_linear.h"

namespace hotops::ops {

inline bool has_blocks(const GroupedLinear::Spec& spec) { return spec.format != "float"; }

// All the rows, with the first expert's weight and bias. Blocks are as for QuantizedLinear.
Product product_of(const GroupedLinear::Spec& spec);

}  // namespace hotops::ops
