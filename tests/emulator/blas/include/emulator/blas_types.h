#pragma once

// The types that a vendor's BLAS header builds on, under the prefixes that it has defined. Its
// statuses and compute types follow cuBLAS's unless it says otherwise.

#include "emulator/gemm.h"

enum EMULATED(DataType_t) {
  EMULATED_BLAS_TYPE(32F) = 0,
  EMULATED_BLAS_TYPE(16F) = 2,
  EMULATED_BLAS_TYPE(16BF) = 14,
};

namespace emulator::blas {

inline Type type_of(EMULATED(DataType_t) type) {
  return type == EMULATED_BLAS_TYPE(32F)   ? Type::kFloat32
         : type == EMULATED_BLAS_TYPE(16F) ? Type::kFloat16
                                           : Type::kBFloat16;
}

}  // namespace emulator::blas

#ifndef EMULATED_BLAS_COMPUTE
#define EMULATED_BLAS_COMPUTE EMULATED_BLAS(ComputeType_t)

enum EMULATED_BLAS(ComputeType_t) {
  EMULATED_BLAS_CONSTANT(COMPUTE_16F) = 64,
  EMULATED_BLAS_CONSTANT(COMPUTE_32F) = 68,
  EMULATED_BLAS_CONSTANT(COMPUTE_32F_FAST_TF32) = 77,
};

namespace emulator::blas {

inline Arithmetic arithmetic_of(EMULATED_BLAS(ComputeType_t) compute) {
  return compute == EMULATED_BLAS_CONSTANT(COMPUTE_16F)   ? Arithmetic::kFloat16
         : compute == EMULATED_BLAS_CONSTANT(COMPUTE_32F) ? Arithmetic::kFloat32
                                                          : Arithmetic::kTf32Factors;
}

}  // namespace emulator::blas
#endif

#ifndef EMULATED_BLAS_HAS_OWN_STATUSES
enum EMULATED_BLAS(Status_t) {
  EMULATED_BLAS_CONSTANT(STATUS_SUCCESS) = 0,
  EMULATED_BLAS_CONSTANT(STATUS_NOT_INITIALIZED) = 1,
  EMULATED_BLAS_CONSTANT(STATUS_ALLOC_FAILED) = 3,
  EMULATED_BLAS_CONSTANT(STATUS_INVALID_VALUE) = 7,
  EMULATED_BLAS_CONSTANT(STATUS_EXECUTION_FAILED) = 13,
  EMULATED_BLAS_CONSTANT(STATUS_INTERNAL_ERROR) = 14,
  EMULATED_BLAS_CONSTANT(STATUS_NOT_SUPPORTED) = 15,
};

namespace emulator::blas {

inline EMULATED_BLAS(Status_t) status_of(Result result) {
  constexpr int kStatuses[] = {0, 1, 3, 7, 15, 13};
  return static_cast<EMULATED_BLAS(Status_t)>(kStatuses[static_cast<int>(result)]);
}

}  // namespace emulator::blas
#endif

#if EMULATED_BLAS_HAS_SETTINGS
inline const char* EMULATED_BLAS(GetStatusString)(EMULATED_BLAS(Status_t) status) {
  switch (status) {
    case EMULATED_BLAS_CONSTANT(STATUS_SUCCESS):
      return "success";
    case EMULATED_BLAS_CONSTANT(STATUS_NOT_INITIALIZED):
      return "the library was not initialized";
    case EMULATED_BLAS_CONSTANT(STATUS_ALLOC_FAILED):
      return "the resource allocation failed";
    case EMULATED_BLAS_CONSTANT(STATUS_INVALID_VALUE):
      return "an unsupported value or parameter was passed to the function";
    case EMULATED_BLAS_CONSTANT(STATUS_EXECUTION_FAILED):
      return "the function failed to launch on the GPU";
    case EMULATED_BLAS_CONSTANT(STATUS_NOT_SUPPORTED):
      return "the requested functionality is not supported";
    default:
      return "an internal operation failed";
  }
}
#endif
