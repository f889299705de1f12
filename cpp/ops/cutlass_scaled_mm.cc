#include "schemas/cutlass_scaled_mm.h"

#include "ops/checks.h"

namespace hotops::ops {
namespace {

void expect_scale(const Operand& scale, const Shape& shape) {
  expect_dtype(scale, DType::kFloat32);
  if (scale.shape.count() != 1 && scale.shape != shape)
    refuse_shape(scale, shape, " or one element");
}

}  // namespace

void CutlassScaledMm::check(const Spec& spec) {
  if (spec.a.dtype != DType::kInt8 && !is_float8(spec.a.dtype)) {
    refuse_dtype(spec.a, "int8, float8_e4m3fn or float8_e5m2");
  }
  if (spec.out_dtype != DType::kFloat32 && !is_16_bit_float(spec.out_dtype)) {
    fail(ErrorKind::kType, "'out_dtype' is ", spec.out_dtype,
         ", expected float16, bfloat16 or float32");
  }
  expect_length(spec.b, 0, spec.a.shape[1], spec.a);
  expect_scale(spec.scale_a, {spec.a.shape[0], 1});
  expect_scale(spec.scale_b, {1, spec.b.shape[1]});
  expect_dtype(spec.bias, spec.out_dtype);
}

}  // namespace hotops::ops
