#pragma once

#include "backends/simt/product/blas_call.h"
#include "backends/simt/product/split.h"

namespace hotops::simt::product {

// Computes a problem whose m, n and k are within the limits with `library`. Tensors that it cannot
// take as they are go through scratch memory, and `c` reaches it as a bias or by way of `out`.
OwnedStep stage_for(Library library, const Problem& problem);

// Has `plan` compute it with `a` and `out` in float32, and rounds the result once.
OwnedStep in_float32(const Problem& problem, const PlanPiece& plan);

}  // namespace hotops::simt::product
