#include "schemas/gated_delta_rule.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/product.h"
#include "backends/library/stateful_batch.h"

namespace hotops::library {
namespace {

using Op = ops::GatedDeltaRule;

// The rule runs a tile of a sequence at a time. With `G` the decay from a tile's start to each of
// its tokens, `D` that between them, and `S` the state before it, what the tokens write solves
//   (I + strictly_lower(beta * D * K K')) U = beta * (V - G * K S')
// The first tiles of all sequences run together, and later ones in turn.
constexpr int64_t kMostTileTokens = 32;

Value exponential(const Value& x) { return map(DType::kFloat32, Primitive::kExp, {x}); }

Value softplus(const Value& x) {
  const Value small = exponential(minimum(0 - x, x));
  const Value series = small * (1 - small * (0.5 - small * (1.0 / 3)));
  return maximum(x, 0) + select(small < 0x1p-6, series, logarithm(1 + small));
}

Value unit_rows(const Value& x) {
  const double size = x.shape[-1];
  const Value units = x.composer->temporary(DType::kFloat32, x.shape);
  along_rows(units, Primitive::kRmsNorm, widened(x),
             {filled(*x.composer, DType::kFloat32, {x.shape[-1]}, 1 / std::sqrt(size))},
             {1e-6 / size});
  return units;
}

Value finite_part(const Value& x) { return select(equal(x * 0, 0), x, 0); }

// A row of `x` that is not finite spoils later rows, but must not meet the zeros of earlier ones.
Value causal_product(const Value& triangle, const Value& x) {
  return matmul(triangle, finite_part(x)) + row_cumsum(x.swapped(2, 3) * 0).swapped(2, 3);
}

// Of `I + lower`, from those of diagonal blocks that double in size.
Value inverse_of_unit_lower(const Value& lower, const Value& places) {
  const Value one = lower.composer->constant(DType::kFloat32, 1);
  const auto in_block = [&](int64_t size) {
    return equal((places / size).unsqueezed(1), places / size);
  };
  Value inverse = select(in_block(1), one, 0).broadcast(lower.shape);
  for (int64_t size = 1; size < places.count(); size *= 2) {
    const Value corners = select(in_block(size), 0, select(in_block(2 * size), lower, 0));
    inverse = inverse - matmul(matmul(inverse, corners), inverse);
  }
  return inverse;
}

// All that does not depend on a state. Each is `[tiles, heads, tokens, ...]`.
struct Steps {
  // Gives the results of some tiles, and moves their `states` on.
  Value advance(Value& states, int64_t first, int64_t count) const {
    const auto own = [=](const Value& all) { return all.sliced(0, first, count); };
    const Value before = states.swapped(2, 3), decay = own(from_start);
    const Value written =
        causal_product(own(solver), own(beta) * (own(v) - decay * matmul(own(k), before)));
    states = decay.sliced(2, decay.shape[2] - 1, 1) * states +
             matmul((own(to_end) * written).swapped(2, 3), own(k));
    return decay * matmul(own(q), before) + causal_product(own(scores), written);
  }

  Value q, k, v, beta, from_start, to_end, solver, scores;
};

// `tokens` is `[tiles, size]`, and counts only where `is_real`.
Steps steps_of(Composer& composer, const Op::Spec& spec, const Value& tokens,
               const Value& is_real) {
  const int64_t count = spec.q.shape[0], heads = spec.states.shape[1], size = tokens.shape[1];
  const auto tiled = [&](const Value& x, int64_t width) {
    const Value rows = gather(reshaped(widened(x), {count, heads, width}), tokens);
    return dense(select(is_real.unsqueezed(2).unsqueezed(3), rows, 0).swapped(1, 2));
  };
  const auto for_each_value_head = [&](const Value& x) {
    const Shape shape{count, x.shape[1], heads / x.shape[1], x.shape[2]};
    return tiled(x.unsqueezed(2).broadcast(shape), x.shape[2]);
  };
  const auto by_head = [&](const Operand& x) { return reshaped(composer[x], {count, heads}); };
  const Value rate = 0 - exponential(composer[spec.A_log_5]);
  const Value logs = tiled(rate * softplus(by_head(spec.a) + composer[spec.dt_bias]), 1);
  const Value beta = tiled(map(DType::kFloat32, Primitive::kSigmoid, {by_head(spec.b)}), 1);

  // Each span has a sum of its own, since a difference of two would cancel.
  const Value places = arange(composer, size), is_later = places.unsqueezed(1) < places;
  const Value spans =
      exponential(row_cumsum(select(is_later, logs.swapped(2, 3), 0))).swapped(2, 3);
  Steps steps;
  steps.q = for_each_value_head(unit_rows(composer[spec.q]) * Scalar::of_run(0));
  steps.k = for_each_value_head(unit_rows(composer[spec.k]));
  steps.v = tiled(composer[spec.v], spec.v.shape[-1]);
  steps.from_start = exponential(row_cumsum(logs.swapped(2, 3))).swapped(2, 3);
  steps.to_end = spans.sliced(2, size - 1, 1).swapped(2, 3);
  steps.scores = select(is_later, 0, spans * matmul(steps.q, steps.k.swapped(2, 3)));
  const Value lower =
      select(is_later.swapped(0, 1), beta * spans * matmul(steps.k, steps.k.swapped(2, 3)), 0);
  steps.solver = inverse_of_unit_lower(finite_part(lower), places);
  steps.beta = beta;
  return steps;
}

struct Recipe {
  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    const double usual = 1 / std::sqrt(static_cast<double>(spec.q.shape[2]));
    submit({.numbers = {args.scale.value_or(usual)}});
  }

  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value out = composer[spec.out];
    if (out.empty() || spec.q.empty() || spec.cu_seqlens.shape[0] == 1) return fill(out, 0);
    const StatefulBatch batch(composer, spec);
    const Segments& sequences = batch.sequences;
    const int64_t size = lesser(kMostTileTokens, sequences.items), leading = sequences.count;
    const Tiles later(sequences, size, size);
    const int64_t tiles = leading + later.count;
    expect_indexable(tiles * size);

    const Value bounds = composer.temporary(DType::kInt32, {2, tiles});
    assign(bounds.at(0, 0).sliced(0, 0, leading), sequences.begins);
    assign(bounds.at(0, 1).sliced(0, 0, leading), sequences.ends);
    Value places = sequences.owners * size + sequences.positions;
    if (later.count > 0) {
      assign(bounds.at(0, 0).sliced(0, leading, later.count), later.firsts);
      assign(bounds.at(0, 1).sliced(0, leading, later.count), gather(sequences.ends, later.owners));
      places = select(sequences.positions < size, places, later.places + leading * size);
    }
    const Value tokens = bounds.at(0, 0).unsqueezed(1) + arange(composer, size);
    const Value is_real = tokens < bounds.at(0, 1).unsqueezed(1);
    const Steps steps = steps_of(composer, spec, select(is_real, tokens, 0), is_real);

    const int64_t heads = spec.states.shape[1], value_size = spec.states.shape[2];
    const Value results = composer.temporary(DType::kFloat32, {tiles, size, heads, value_size});
    Value states = batch.initial_states();
    assign(results.sliced(0, 0, leading).swapped(1, 2), steps.advance(states, 0, leading));
    states = dense(states);
    const Value table = *states.viewed({leading, states.count() / leading});
    for (int64_t tile = leading; tile < tiles; ++tile) {
      const Value owner = later.owners.sliced(0, tile - leading, 1);
      const Value held = gather(states, owner);
      Value state = held;
      assign(results.sliced(0, tile, 1).swapped(1, 2), steps.advance(state, tile, 1));
      const Value kept = select(is_real.at(0, tile).at(0, 0), state, held);
      put_rows(table, owner, reshaped(kept, {1, table.shape[1]}));
    }
    batch.store_states(states);
    batch.store_results(out, gather(*results.viewed({tiles * size, heads * value_size}), places));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
