#include "schemas/quantize.h"

#include "ops/block_checks.h"
#include "ops/checks.h"

namespace hotops::ops {

void Quantize::check(const Spec& spec) {
  expect_float(spec.input);
  const int64_t bytes = packed_length(spec.input, spec.format);
  Shape shape = spec.input.shape;
  shape[-1] = bytes;
  produce(spec.out, DType::kUInt8, shape);
}

}  // namespace hotops::ops
