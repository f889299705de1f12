#pragma once

#include <cstdint>

#include "core/arithmetic.h"
#include "core/dtype.h"

namespace hotops::ops {

// Strides count elements and may be negative or 0. An axis of length 1 has stride 0.
struct MatrixStack {
  DType dtype = DType::kNone;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t batch_strides[kMaxRank] = {};
};

// The activation of `gate(first half of the columns) * second half`.
enum class Gate : uint8_t { kNone, kSilu, kGelu, kGeluTanh };

// What gemm, matmul and linear all reduce to, for each index of the batch:
//   out[m, n] = gate(alpha * a[m, k] @ b[k, n] + beta * c[m, n]) + residual[m, n]
// With a gate, `b` and `c` have 2 * n columns.
// All have the float dtype of `a`, except that `b` and `c` may be 16-bit beside float32, and `out`
// and `residual` float32 beside 16 bits. An absent one has the dtype kNone. Any length may be 0.
struct Product {
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  int batch_rank = 0;
  int64_t batch_shape[kMaxRank] = {};
  MatrixStack a, b, c, out;
  MatrixStack residual{};
  Gate gate = Gate::kNone;
};

}  // namespace hotops::ops
