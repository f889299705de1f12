#pragma once

#include <span>

#include "backends/simt/product/step.h"

namespace hotops::simt::product {

// The most that one call is given. Sizes are 32-bit, and a BLAS may lay the batch or the tiles of a
// side along a grid axis that ends at 65,535.
constexpr int64_t kMaxSide = 1 << 20;
constexpr int64_t kMaxDepth = 1 << 30;
constexpr int64_t kMaxBatch = 1 << 15;

// Whether BLAS can follow the strides of `tensor`.
bool is_addressable(const Problem& problem, Tensor tensor);
bool is_row_major(const Problem& problem, Tensor tensor);

// A problem in BLAS's terms: out = alpha * left @ right + beta * out, all column-major.
struct BlasCall {
  // The problem is addressable, within the limits, and has at most one batch axis. If it has a `c`,
  // that is a packed row and `out` is row-major.
  explicit BlasCall(const Problem& problem);

  struct Matrix {
    Tensor tensor;
    DType dtype;
    bool is_transposed;
    int leading;
    int64_t batch_stride;
    int alignment;  // in bytes, of every column
  };

  Matrix left, right, out;
  int m, n, k, batch;
  bool has_bias;  // `c` is added to every column, in place of beta * out
};

// Plans a call with one BLAS. It may give null for a call with a bias, and for no other.
using Library = OwnedStep (*)(const BlasCall& call);

// The Library of every vendor: GemmStridedBatchedEx.
OwnedStep vendor_blas(const BlasCall& call);
// That one, and then the vendor's second if it has one.
std::span<const Library> libraries();

// Whether BLAS can be trusted with factors of `dtype`, for an output of `result`.
bool blas_takes(DType dtype, DType result);

// What to have BLAS write, so that it sums factors of `dtype` in float32.
DType blas_result_dtype(DType dtype);

// How much scratch memory a BLAS that takes ours may have.
int64_t blas_scratch_bytes(const BlasCall& call);

}  // namespace hotops::simt::product
