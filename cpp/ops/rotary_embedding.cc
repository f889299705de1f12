#include "schemas/rotary_embedding.h"

#include "ops/checks.h"

namespace hotops::ops {
namespace {

void expect_heads(const Operand& tensor, const Operand& positions, int64_t head_size) {
  if (!tensor) return;
  const int own_rank = tensor.rank() - positions.rank();
  const bool fits = (own_rank == 1 && tensor.shape[-1] % head_size == 0) ||
                    (own_rank == 2 && tensor.shape[-1] == head_size);
  if (fits && tensor.shape.first(positions.rank()) == positions.shape) return;
  refuse_shape(tensor, "the axes ", positions.shape,
               " of 'positions' and then heads of 'head_size' ", head_size,
               ", flat or on their own axis");
}

}  // namespace

void RotaryEmbedding::check(const Spec& spec) {
  if (spec.positions.rank() != 1 && spec.positions.rank() != 2) {
    refuse_shape(spec.positions, "rank 1 or 2");
  }
  if (spec.head_size < 1)
    fail(ErrorKind::kValue, "'head_size' is ", spec.head_size, ", expected at least 1");
  expect_heads(spec.query, spec.positions, spec.head_size);
  expect_heads(spec.key, spec.positions, spec.head_size);
  const int64_t width = spec.cos_sin_cache.shape[1];
  if (width % 2 != 0 || width > spec.head_size) {
    refuse_shape(spec.cos_sin_cache, "rows of even length, at most 'head_size' ", spec.head_size);
  }
  if (spec.rope_dim_offset < 0 || spec.rope_dim_offset > spec.head_size - width) {
    fail(ErrorKind::kValue, "'rope_dim_offset' is ", spec.rope_dim_offset, ", expected 0 to ",
         spec.head_size - width);
  }
}

}  // namespace hotops::ops
