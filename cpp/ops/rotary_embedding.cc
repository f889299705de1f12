#include "schemas/rotary_embedding.h"

#include "ops/checks.h"
#include "ops/rotary_sections.h"

namespace hotops::ops {
namespace {

void expect_heads(const Operand& tensor, const Shape& tokens, int64_t head_size) {
  if (!tensor) return;
  const int own_rank = tensor.rank() - tokens.rank();
  const bool fits = (own_rank == 1 && tensor.shape[-1] % head_size == 0) ||
                    (own_rank == 2 && tensor.shape[-1] == head_size);
  if (fits && tensor.shape.first(tokens.rank()) == tokens) return;
  refuse_shape(tensor, "the axes ", tokens, " of 'positions' and then heads of 'head_size' ",
               head_size, ", flat or on their own axis");
}

void check_sections(const RotaryEmbedding::Spec& spec) {
  const int64_t pairs = spec.cos_sin_cache.shape[1] / 2;
  int64_t left = pairs;
  for (const int64_t size : spec.sections) left = size < 0 || size > left ? -1 : left - size;
  if (spec.sections.rank() != RotarySections::kPositions || left != 0) {
    fail(ErrorKind::kValue, "'sections' is ", spec.sections, ", expected three that add up to the ",
         pairs, " pairs of a row of 'cos_sin_cache'");
  }
  const Operand& positions = spec.positions;
  if ((positions.rank() == 2 || positions.rank() == 3) && positions.shape[0] == 3) return;
  refuse_shape(positions, "(3, tokens) or (3, batch, tokens), since 'sections' is given");
}

}  // namespace

void RotaryEmbedding::check(const Spec& spec) {
  if (spec.sections.rank() > 0) {
    check_sections(spec);
  } else if (spec.positions.rank() != 1 && spec.positions.rank() != 2) {
    refuse_shape(spec.positions, "rank 1 or 2");
  }
  if (spec.head_size < 1)
    fail(ErrorKind::kValue, "'head_size' is ", spec.head_size, ", expected at least 1");
  expect_heads(spec.query, token_shape(spec), spec.head_size);
  expect_heads(spec.key, token_shape(spec), spec.head_size);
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
