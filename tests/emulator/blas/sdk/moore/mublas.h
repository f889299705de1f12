#pragma once

#include <musa_runtime.h>

#define EMULATED_BLAS(name) mublas##name
#define EMULATED_BLAS_CONSTANT(name) MUBLAS_##name
#define EMULATED_BLAS_TYPE(name) MUSA_R_##name
#define EMULATED_BLAS_HAS_SETTINGS 0
#define EMULATED_BLAS_HAS_OWN_STATUSES
#include "emulator/blas_types.h"

enum mublasStatus_t {
  MUBLAS_STATUS_SUCCESS,
  MUBLAS_STATUS_INVALID_HANDLE,
  MUBLAS_STATUS_NOT_IMPLEMENTED,
  MUBLAS_STATUS_INVALID_POINTER,
  MUBLAS_STATUS_INVALID_SIZE,
  MUBLAS_STATUS_MEMORY_ERROR,
  MUBLAS_STATUS_INTERNAL_ERROR,
  MUBLAS_STATUS_INVALID_VALUE,
};

namespace emulator::blas {

inline mublasStatus_t status_of(Result result) {
  constexpr mublasStatus_t kStatuses[] = {
      MUBLAS_STATUS_SUCCESS,       MUBLAS_STATUS_INVALID_HANDLE,  MUBLAS_STATUS_MEMORY_ERROR,
      MUBLAS_STATUS_INVALID_VALUE, MUBLAS_STATUS_NOT_IMPLEMENTED, MUBLAS_STATUS_INTERNAL_ERROR};
  return kStatuses[static_cast<int>(result)];
}

// Only the combinations that its callers rely on: a float16 result is summed in float16, and
// bfloat16 factors give no float32 result.
inline bool supports(const Gemm& gemm) {
  if (gemm.d.type == Type::kFloat16) return gemm.arithmetic == Arithmetic::kFloat16;
  return gemm.a.type != Type::kBFloat16 || gemm.d.type == Type::kBFloat16;
}

}  // namespace emulator::blas

#include "emulator/blas.h"
