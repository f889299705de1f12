#include "schemas/moe_wna16_gemm.h"

#include "ops/checks.h"
#include "ops/routing.h"

namespace hotops::ops {

void MoeWna16Gemm::check(const Spec& spec) {
  if (spec.input.dtype == DType::kFloat64) refuse_dtype(spec.input, "float16, bfloat16 or float32");
  expect_dtype(spec.b_qweight, DType::kUInt8);
  expect_dtype(spec.b_qzeros, DType::kUInt8);
  expect_dtype(spec.topk_weights, DType::kFloat32);
  if (spec.bit != 4 && spec.bit != 8)
    fail(ErrorKind::kValue, "'bit' is ", spec.bit, ", expected 4 or 8");
  expect_within("top_k", spec.top_k, 0, INT32_MAX);
  expect_within("block_size_m", spec.block_size_m, 1, INT32_MAX);

  const int64_t per_byte = 8 / spec.bit, k = spec.input.shape[1];
  const Shape& codes = spec.b_qweight.shape;
  if (codes[2] * per_byte != k) {
    refuse_shape(spec.b_qweight, "rows of ", k, " codes of ", spec.bit, " bits, to suit 'input'");
  }
  const int64_t groups = spec.b_scales.shape[2];
  expect_shape(spec.b_scales, {codes[0], codes[1], groups});
  if (groups == 0 ? k != 0 : codes[2] % groups != 0) {
    refuse_shape(spec.b_scales, "groups that divide the ", codes[2], " bytes of a row equally");
  }
  expect_shape(spec.b_qzeros, {codes[0], ceil_div(codes[1], per_byte), groups});
  expect_shape(spec.topk_weights, {spec.input.shape[0], spec.top_k});
}

}  // namespace hotops::ops
