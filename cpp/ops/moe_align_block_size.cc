#include "schemas/moe_align_block_size.h"

#include "ops/results.h"
#include "ops/routing.h"

namespace hotops::ops {

void MoeAlignBlockSize::check(const Spec& spec) {
  expect_within("num_experts", spec.num_experts, 0, INT32_MAX - 1);
  expect_within("block_size", spec.block_size, 1, INT32_MAX);
  expect_shape(spec.expert_map, {spec.num_experts});
  const auto expect_room = [](const Operand& list, int64_t least) {
    if (list && list.shape[0] < least) refuse_shape(list, "at least ", least, " elements");
  };
  const int64_t most = padded_choices(spec.topk_ids, spec.num_experts, spec.block_size);
  expect_room(spec.sorted_token_ids, most);
  expect_room(spec.experts_ids, ceil_div(most, spec.block_size));
}

}  // namespace hotops::ops
