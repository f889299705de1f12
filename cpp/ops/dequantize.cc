#include "schemas/dequantize.h"

#include "ops/block_checks.h"
#include "ops/checks.h"

namespace hotops::ops {

void Dequantize::check(const Spec& spec) {
  const int64_t length = unpacked_length(spec.blocks, spec.format);
  Shape shape = spec.blocks.shape;
  shape[-1] = length;
  expect_float(spec.out);
  produce(spec.out, spec.out ? spec.out.dtype : DType::kFloat32, shape);
}

}  // namespace hotops::ops
