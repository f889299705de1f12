#pragma once

#include "backends/simt/product/blas_call.h"

namespace hotops::simt::product {

// A Library that chooses its algorithm once, and adds a bias as it writes.
OwnedStep cublas_lt(const BlasCall& call);

}  // namespace hotops::simt::product
