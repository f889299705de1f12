#pragma once

#include <mcblas/mcblas.h>

#include "core/dtype.h"

#define HOTOPS_BLAS(name) mcblas##name
#define HOTOPS_BLAS_CONSTANT(name) MCBLAS_##name
#define HOTOPS_BLAS_TYPE(name) MACA_R_##name
#define HOTOPS_BLAS_TAKES_WORKSPACE 1
#define HOTOPS_HAS_CUBLAS_LT 0

namespace hotops::simt {

constexpr auto kBlasComputeType = MCBLAS_COMPUTE_32F;
constexpr auto kBlasOutOfMemory = MCBLAS_STATUS_ALLOC_FAILED;
constexpr bool kBlasTakesHalf = true;
constexpr bool kBlasGivesFloatFromBFloat16 = true;
constexpr bool kBlasSumsHalfResultsInFloat = true;

inline auto blas_algorithm(DType) { return MCBLAS_GEMM_DEFAULT; }

inline mcblasStatus_t keep_partial_sums_wide(mcblasHandle_t handle) {
  return mcblasSetMathMode(handle, MCBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

inline const char* blas_status_text(mcblasStatus_t status) { return mcblasGetStatusString(status); }

}  // namespace hotops::simt
