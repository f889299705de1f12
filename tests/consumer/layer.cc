#include "layer.h"

#include <hotops/hotops.h>

namespace {

DLTensor matrix(float* data, int64_t* shape) {
  return {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};
}

}  // namespace

void run_layer(float* input, float* weight, float* out) {
  int64_t wide[] = {2, 3}, square[] = {2, 2};
  hotops::gemm(matrix(input, wide), matrix(weight, wide), matrix(out, square),
               {.alpha = 0.5, .trans_b = true});
}
