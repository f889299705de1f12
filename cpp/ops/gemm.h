#pragma once

#include "ops/product.h"
#include "schemas/gemm.h"

namespace hotops::ops {

Product product_of(const Gemm::Spec& spec);

}  // namespace hotops::ops
