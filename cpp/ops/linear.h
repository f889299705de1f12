#pragma once

#include "ops/product.h"
#include "schemas/linear.h"

namespace hotops::ops {

Product product_of(const Linear::Spec& spec);

}  // namespace hotops::ops
