#include "schemas/unpack_rows.h"

#include "ops/checks.h"

namespace hotops::ops {

void UnpackRows::check(const Spec& spec) {
  if (spec.weight.dtype != DType::kUInt8) expect_float(spec.weight);
  if (spec.input.rank() == kMaxRank) refuse_shape(spec.input, "at most rank ", kMaxRank - 1);
}

}  // namespace hotops::ops
