#pragma once

// HOTOPS_USES_SM80 tells whether this pass of the compiler has NVIDIA's instructions in `ptx`.

#include "backends/simt/device/elements.cuh"

#if HOTOPS_HAS_TENSOR_CORES
#include "tensor_core.cuh"
#endif

#if HOTOPS_HAS_TENSOR_CORES && (!defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800)
#define HOTOPS_USES_SM80 1
#else
#define HOTOPS_USES_SM80 0
#endif
