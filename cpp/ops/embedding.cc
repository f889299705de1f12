#include "schemas/embedding.h"

#include "ops/checks.h"

namespace hotops::ops {

void Embedding::check(const Spec& spec) {
  if (spec.weight.dtype != DType::kUInt8 && !is_float8(spec.weight.dtype))
    expect_float(spec.weight);
  if (spec.input.rank() == kMaxRank) {
    refuse_shape(spec.input, "at most rank ", kMaxRank - 1);
  }
  expect_dtype_or_wider(spec.out, spec.weight);
}

void Embedding::check(const Spec& spec, const Numbers& numbers) {
  if (numbers.max_norm) {
    fail(ErrorKind::kNotImplemented, "'max_norm' is ", *numbers.max_norm,
         ", expected None: it would change the weight, which only serves training");
  }
  const int64_t rows = spec.weight.shape[0];
  if (numbers.padding_idx && (*numbers.padding_idx < -rows || *numbers.padding_idx >= rows)) {
    fail(ErrorKind::kValue, "'padding_idx' is ", *numbers.padding_idx, ", expected ", -rows, " to ",
         rows - 1);
  }
}

}  // namespace hotops::ops
