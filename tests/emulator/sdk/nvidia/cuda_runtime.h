#pragma once

#define CUDART_VERSION 13000

#define EMULATED(name) cuda##name
#define EMULATED_PROPERTIES cudaDeviceProp
#define EMULATED_SHARED_ON_REQUEST
#define EMULATED_DEVICE_WITHOUT_POOLS 1  // as some virtual GPUs are
#include "emulator/runtime.h"

enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8 };

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int bytes) {
  return emulator::error_of(
      emulator::allow_shared_bytes(reinterpret_cast<const void*>(kernel), bytes));
}

inline cudaError_t cudaStreamGetId(cudaStream_t stream, unsigned long long* id) {
  return emulator::error_of(emulator::stream_id(stream, id));
}
