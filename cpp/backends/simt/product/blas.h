#pragma once

#include "backends/simt/product/blas_call.h"

namespace hotops::simt::product {

// The Library of every vendor: GemmStridedBatchedEx.
OwnedStep vendor_blas(const BlasCall& call);

// Whether BLAS can be trusted with factors of `dtype`.
bool blas_takes(DType dtype);

// What to have BLAS write, so that it sums factors of `dtype` in float32.
DType blas_result_dtype(DType dtype);

// How much scratch memory a BLAS that takes ours may have.
int64_t blas_scratch_bytes(const BlasCall& call);

}  // namespace hotops::simt::product
