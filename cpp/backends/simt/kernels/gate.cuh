#pragma once

#include "backends/simt/elementwise/functions.cuh"
#include "ops/product.h"

namespace hotops::simt {

__device__ __forceinline__ float activate(ops::Gate gate, float x) {
  if (gate == ops::Gate::kSilu) return functions::silu(x);
  if (gate == ops::Gate::kGelu) return functions::gelu(x);
  return gate == ops::Gate::kGeluTanh ? functions::gelu_tanh(x) : x;
}

}  // namespace hotops::simt
