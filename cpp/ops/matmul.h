#pragma once

#include "ops/product.h"
#include "schemas/matmul.h"

namespace hotops::ops {

Product product_of(const Matmul::Spec& spec);

}  // namespace hotops::ops
