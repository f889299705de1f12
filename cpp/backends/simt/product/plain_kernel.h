#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt::product {

constexpr int kPlainThreads = 256;

// Any product at all, with `width` threads to each output.
struct PlainParams {
  const void *a, *b, *c;
  void* out;
  float alpha, beta;
  DType a_dtype, b_dtype, c_dtype, out_dtype;
  int width;
  int64_t k, a_step, b_step;
  IndexMap<4> outputs;  // into a, b, c and out
};

Kernel<PlainParams> plain_kernel();

}  // namespace hotops::simt::product
