#pragma once

// The interface is that of cuBLAS 10.2: no compute types, workspace, status texts, or setting for
// how a split sum is reduced.

#include <cublas_v2.h>

#include <string>

#include "core/dtype.h"

#define HOTOPS_BLAS(name) cublas##name
#define HOTOPS_BLAS_CONSTANT(name) CUBLAS_##name
#define HOTOPS_BLAS_TYPE(name) CUDA_R_##name
#define HOTOPS_BLAS_TAKES_WORKSPACE 0
#define HOTOPS_HAS_CUBLAS_LT 0

namespace hotops::simt {

constexpr auto kBlasComputeType = CUDA_R_32F;
constexpr auto kBlasOutOfMemory = CUBLAS_STATUS_ALLOC_FAILED;
// Its float16 products are reported to fail as they run.
constexpr bool kBlasTakesHalf = false;
constexpr bool kBlasGivesFloatFromBFloat16 = true;
constexpr bool kBlasSumsHalfResultsInFloat = true;

// For float32 factors, TENSOR_OP is leave to round them to 16 bits.
inline auto blas_algorithm(DType dtype) {
  return dtype == DType::kFloat32 ? CUBLAS_GEMM_DEFAULT : CUBLAS_GEMM_DEFAULT_TENSOR_OP;
}

inline cublasStatus_t keep_partial_sums_wide(cublasHandle_t) { return CUBLAS_STATUS_SUCCESS; }

inline std::string blas_status_text(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_NOT_INITIALIZED) return "CUBLAS_STATUS_NOT_INITIALIZED";
  if (status == CUBLAS_STATUS_ALLOC_FAILED) return "CUBLAS_STATUS_ALLOC_FAILED";
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "CUBLAS_STATUS_INVALID_VALUE";
  if (status == CUBLAS_STATUS_EXECUTION_FAILED) return "CUBLAS_STATUS_EXECUTION_FAILED";
  if (status == CUBLAS_STATUS_INTERNAL_ERROR) return "CUBLAS_STATUS_INTERNAL_ERROR";
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return "CUBLAS_STATUS_NOT_SUPPORTED";
  return "cuBLAS status " + std::to_string(status);
}

}  // namespace hotops::simt
