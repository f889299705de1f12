#include "schemas/gated_delta_rule.h"

#include "ops/linear_attention.h"
#include "ops/results.h"

namespace hotops::ops {

void GatedDeltaRule::check(const Spec& spec) {
  for (const Operand* tensor :
       {&spec.q, &spec.a, &spec.b, &spec.A_log_5, &spec.dt_bias, &spec.states}) {
    expect_narrow_float(*tensor);
  }
  const int64_t tokens = spec.q.shape[0], key_heads = spec.q.shape[1], key_size = spec.q.shape[2];
  if (key_size > kLargestDeltaKey) {
    refuse_shape(spec.q, "heads of at most ", kLargestDeltaKey, " elements");
  }
  const int64_t heads = spec.states.shape[1], value_size = spec.v.shape[-1];
  const int64_t group = key_heads == 0 ? 0 : heads / key_heads;
  if (group * key_heads != heads) {
    refuse_shape(spec.states, "a multiple of the ", key_heads, " heads of 'q' on axis 1");
  }
  expect_shape(spec.states, {spec.states.shape[0], heads, value_size, key_size});

  const auto expect_heads = [&](const Operand& tensor, const Shape& trailing) {
    const Shape whole = shape_of(tokens, heads, trailing);
    const Shape split = shape_of(tokens, key_heads, group, trailing);
    if (tensor.shape != whole && tensor.shape != split) refuse_shape(tensor, whole, " or ", split);
  };
  expect_heads(spec.v, {value_size});
  expect_heads(spec.a, {});
  expect_heads(spec.b, {});
  expect_shape(spec.A_log_5, {heads});
  expect_shape(spec.dt_bias, {heads});
  expect_batch_with_states(spec);
}

}  // namespace hotops::ops
