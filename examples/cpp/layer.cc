#include "layer.h"

#include <hotops/hotops.h>

#include <span>

namespace {

// A DLTensor owns nothing, so its data and shape must outlive the call.
DLTensor view(float* data, std::span<int64_t> shape) {
  return {.data = data,
          .device = {kDLCPU, 0},
          .ndim = static_cast<int32_t>(shape.size()),
          .dtype = {kDLFloat, 32, 1},
          .shape = shape.data(),
          .strides = nullptr,  // row-major
          .byte_offset = 0};
}

}  // namespace

void run_layer(float* input, float* weight, float* bias, float* out, int64_t rows, int64_t k,
               int64_t n) {
  int64_t input_shape[] = {rows, k}, weight_shape[] = {n, k};
  int64_t bias_shape[] = {n}, out_shape[] = {rows, n};
  const DLTensor c = view(bias, bias_shape);
  hotops::gemm(view(input, input_shape), view(weight, weight_shape), view(out, out_shape),
               {.c = &c, .trans_b = true});
}
