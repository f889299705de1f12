#pragma once

#include <cuda_runtime.h>

#define EMULATED_BLAS(name) cublas##name
#define EMULATED_BLAS_CONSTANT(name) CUBLAS_##name
#define EMULATED_BLAS_TYPE(name) CUDA_R_##name
#define EMULATED_BLAS_HAS_SETTINGS 1
#include "emulator/blas_types.h"

namespace emulator::blas {

inline bool supports(const Gemm&) { return true; }

}  // namespace emulator::blas

#include "emulator/blas.h"
