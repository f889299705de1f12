#pragma once

#include <mublas.h>

#include <string>

#include "core/dtype.h"

#define HOTOPS_BLAS(name) mublas##name
#define HOTOPS_BLAS_CONSTANT(name) MUBLAS_##name
#define HOTOPS_BLAS_TYPE(name) MUSA_R_##name
#define HOTOPS_BLAS_TAKES_WORKSPACE 0
#define HOTOPS_HAS_CUBLAS_LT 0

namespace hotops::simt {

constexpr auto kBlasComputeType = MUBLAS_COMPUTE_32F;
constexpr auto kBlasOutOfMemory = MUBLAS_STATUS_MEMORY_ERROR;
constexpr bool kBlasTakesHalf = true;
// No caller is known to ask it for one.
constexpr bool kBlasGivesFloatFromBFloat16 = false;
// Callers pair a float16 result with MUBLAS_COMPUTE_16F, and a float32 one with MUBLAS_COMPUTE_32F.
constexpr bool kBlasSumsHalfResultsInFloat = false;

inline auto blas_algorithm(DType) { return MUBLAS_GEMM_DEFAULT; }

inline mublasStatus_t keep_partial_sums_wide(mublasHandle_t) { return MUBLAS_STATUS_SUCCESS; }

// The library's own function for this has changed its name between releases.
inline std::string blas_status_text(mublasStatus_t status) {
  if (status == MUBLAS_STATUS_INVALID_HANDLE) return "MUBLAS_STATUS_INVALID_HANDLE";
  if (status == MUBLAS_STATUS_NOT_IMPLEMENTED) return "MUBLAS_STATUS_NOT_IMPLEMENTED";
  if (status == MUBLAS_STATUS_INVALID_POINTER) return "MUBLAS_STATUS_INVALID_POINTER";
  if (status == MUBLAS_STATUS_INVALID_SIZE) return "MUBLAS_STATUS_INVALID_SIZE";
  if (status == MUBLAS_STATUS_MEMORY_ERROR) return "MUBLAS_STATUS_MEMORY_ERROR";
  if (status == MUBLAS_STATUS_INTERNAL_ERROR) return "MUBLAS_STATUS_INTERNAL_ERROR";
  if (status == MUBLAS_STATUS_INVALID_VALUE) return "MUBLAS_STATUS_INVALID_VALUE";
  return "muBLAS status " + std::to_string(status);
}

}  // namespace hotops::simt
