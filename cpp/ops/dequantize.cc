#include "schemas/dequantize.h"

#include "ops/block_checks.h"
#include "ops/checks.h"

namespace hotops::ops {

void Dequantize::check(const Spec& spec) {
  expect_dtype(spec.blocks, DType::kUInt8);
  expect_float(spec.out);
}

}  // namespace hotops::ops
