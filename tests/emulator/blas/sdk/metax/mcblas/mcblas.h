#pragma once

#include <mcr/mc_runtime.h>

#define EMULATED_BLAS(name) mcblas##name
#define EMULATED_BLAS_CONSTANT(name) MCBLAS_##name
#define EMULATED_BLAS_TYPE(name) MACA_R_##name
#define EMULATED_BLAS_HAS_SETTINGS 1
#include "emulator/blas_types.h"

namespace emulator::blas {

inline bool supports(const Gemm&) { return true; }

}  // namespace emulator::blas

#include "emulator/blas.h"
