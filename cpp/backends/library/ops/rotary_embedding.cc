#include "schemas/rotary_embedding.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/rotation.h"
#include "backends/library/tables.h"
#include "ops/rotary_sections.h"

namespace hotops::library {
namespace {

using Op = ops::RotaryEmbedding;

// [positions..., heads, head_size]
Value heads_of(const Value& x, const Op::Spec& spec) {
  if (x.rank() == ops::token_shape(spec).rank() + 2) return x;
  Shape shape = x.shape;
  shape[-1] /= spec.head_size;
  shape.push_back(spec.head_size);
  return *x.viewed(shape);
}

// The vendor's call, into temporaries, so that a token with a bad position can get NaN.
bool compose_fused(Composer& composer, const Op::Spec& spec) {
  const Value query = composer[spec.query], key = composer[spec.key];
  const Value table = composer[spec.cos_sin_cache];
  if (!key || key.empty() || query.empty() || table.empty() || !table.is_dense()) return false;
  if (spec.inverse || spec.rope_dim_offset != 0 || spec.sections.rank() > 0) return false;
  const int64_t tokens = spec.positions.shape.count();
  std::vector<Value> given;
  for (const Value& heads : {query, key}) {
    const auto view =
        heads.viewed({tokens, heads.count() / tokens / spec.head_size, spec.head_size});
    if (!view) return false;
    given.push_back(*view);
  }
  const Value positions = composer.temporary(DType::kInt64, {tokens});
  const std::vector rotated{composer.temporary(query.dtype, given[0].shape),
                            composer.temporary(key.dtype, given[1].shape)};
  const std::array values{rotated[0], rotated[1], positions, given[0], given[1], table};
  if (!takes(Primitive::kRotary, values)) return false;

  const Index index = Index::into(table.shape[0], reshaped(composer[spec.positions], {tokens}));
  assign(positions, index.safe);
  composer.append(Primitive::kRotary, values, {spec.is_neox ? 1.0 : 0.0});
  const Value nan = filled(composer, query.dtype, {}, NAN);
  for (int i : {0, 1}) {
    map_into(given[i], Primitive::kSelect,
             {index.is_valid.unsqueezed(1).unsqueezed(1), rotated[i], nan});
  }
  return true;
}

// A token's row, from those of its three positions: [3, tokens..., rotary_dim].
Value mixed(const Value& rows, const ops::RotarySections& sections) {
  const Value result = rows.composer->temporary(rows.dtype, rows.shape.without(0));
  assign(result, rows.at(0, 0));
  for (int number : {1, 2}) {
    const auto [first, count] = sections.later[number - 1];
    for (const int64_t begin : {first, rows.shape[-1] / 2 + first}) {
      assign(result.sliced(-1, begin, count, sections.step),
             rows.at(0, number).sliced(-1, begin, count, sections.step));
    }
  }
  return result;
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    if (compose_fused(composer, spec)) return;
    const Value table = composer[spec.cos_sin_cache];
    const int64_t pairs = table.shape[1] / 2;
    const Index index = Index::into(table.shape[0], composer[spec.positions]);
    Value rows = widened(gather(table, index.safe)), is_valid = index.is_valid;
    if (const auto sections = ops::RotarySections::of(spec)) {
      rows = mixed(rows, sections);
      is_valid = is_valid.at(0, 0) & is_valid.at(0, 1) & is_valid.at(0, 2);
    }
    const Value sines = rows.sliced(-1, pairs, pairs);
    const Angles angles(rows.sliced(-1, 0, pairs), spec.inverse ? sines * -1 : sines, is_valid);
    for (const Operand* heads : {&spec.query, &spec.key}) {
      if (!*heads || heads->empty()) continue;
      const Value features = heads_of(composer[*heads], spec);
      angles.rotate(features.sliced(-1, spec.rope_dim_offset, 2 * pairs), !spec.is_neox);
    }
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
