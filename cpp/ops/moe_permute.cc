#include "schemas/moe_permute.h"

#include "ops/checks.h"

namespace hotops::ops {

void MoePermute::check(const Spec& spec) {
  expect_float(spec.input);
  expect_rank(spec.input, 2);
  expect_index(spec.topk_indices);
  expect_rank(spec.topk_indices, 2);
  expect_length(spec.topk_indices, 0, spec.input.shape[0], spec.input);
  if (spec.experts < 0 || spec.experts >= INT32_MAX) {
    fail(ErrorKind::kValue, "'experts' is ", spec.experts, ", expected 0 to ", INT32_MAX - 1);
  }
  const int64_t copies = spec.topk_indices.shape.count();
  produce(spec.out, spec.input.dtype, {copies, spec.input.shape[1]});
  produce_indices(spec.offsets, DType::kInt32, {spec.experts + 1}, copies + 1);
  produce_indices(spec.rows, DType::kInt32, spec.topk_indices.shape, copies);
}

}  // namespace hotops::ops
