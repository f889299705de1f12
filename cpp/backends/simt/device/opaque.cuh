#pragma once

#include "backends/simt/device/dialect.cuh"

namespace hotops::simt {

// Hides where a value comes from. The compiler then neither works it out again in a later loop, nor
// moves what depends on it out of this one.
__device__ __forceinline__ int opaque(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

}  // namespace hotops::simt
