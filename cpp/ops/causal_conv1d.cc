#include "schemas/causal_conv1d.h"

#include "ops/linear_attention.h"
#include "ops/results.h"

namespace hotops::ops {

void CausalConv1d::check(const Spec& spec) {
  constexpr int64_t kWidest = 65536;
  for (const Operand* tensor : {&spec.input, &spec.weight, &spec.bias, &spec.states}) {
    expect_narrow_float(*tensor);
  }
  const int rank = spec.input.rank();
  if (rank > 3) refuse_shape(spec.input, "rank 2 or 3");
  expect_rank(spec.weight, rank);
  expect_rank(spec.states, rank + 1);
  const Shape channels = spec.input.shape.last(rank - 1);
  const int64_t width = spec.weight.shape[-1];
  if (width < 1 || width > kWidest) refuse_shape(spec.weight, "a width of 1 to ", kWidest);
  expect_shape(spec.weight, shape_of(channels, width));
  expect_shape(spec.states, shape_of(spec.states.shape[0], channels, width - 1));
  expect_batch_with_states(spec);
}

}  // namespace hotops::ops
