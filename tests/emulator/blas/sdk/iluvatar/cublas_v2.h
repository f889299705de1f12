#pragma once

#include <cuda_runtime.h>

#define EMULATED_BLAS(name) cublas##name
#define EMULATED_BLAS_CONSTANT(name) CUBLAS_##name
#define EMULATED_BLAS_TYPE(name) CUDA_R_##name
#define EMULATED_BLAS_HAS_SETTINGS 0
#define EMULATED_BLAS_COMPUTE cudaDataType_t
#include "emulator/blas_types.h"

namespace emulator::blas {

inline Arithmetic arithmetic_of(cudaDataType_t compute) {
  return compute == CUDA_R_32F ? Arithmetic::kFloat32 : Arithmetic::kFloat16;
}

// Its float16 products are reported to fail.
inline bool supports(const Gemm& gemm) { return gemm.a.type != Type::kFloat16; }

}  // namespace emulator::blas

#include "emulator/blas.h"
