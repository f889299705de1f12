#pragma once

#include <cublas_v2.h>

#include "core/dtype.h"

#define HOTOPS_BLAS(name) cublas##name
#define HOTOPS_BLAS_CONSTANT(name) CUBLAS_##name
#define HOTOPS_BLAS_TYPE(name) CUDA_R_##name
#define HOTOPS_BLAS_TAKES_WORKSPACE 1
#define HOTOPS_HAS_CUBLAS_LT 1

namespace hotops::simt {

constexpr auto kBlasComputeType = CUBLAS_COMPUTE_32F;
constexpr auto kBlasOutOfMemory = CUBLAS_STATUS_ALLOC_FAILED;
constexpr bool kBlasTakesHalf = true;
constexpr bool kBlasGivesFloatFromBFloat16 = true;
constexpr bool kBlasSumsHalfResultsInFloat = true;

inline auto blas_algorithm(DType) { return CUBLAS_GEMM_DEFAULT; }

inline cublasStatus_t keep_partial_sums_wide(cublasHandle_t handle) {
  return cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
}

inline const char* blas_status_text(cublasStatus_t status) { return cublasGetStatusString(status); }

}  // namespace hotops::simt
