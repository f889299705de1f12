#include "schemas/causal_conv1d.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/stateful_batch.h"

namespace hotops::library {
namespace {

using Op = ops::CausalConv1d;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value out = composer[spec.out];
    if (out.empty() || spec.cu_seqlens.shape[0] == 1) return fill(out, 0);
    const StatefulBatch batch(composer, spec);
    const Segments& sequences = batch.sequences;
    const int64_t tokens = sequences.items, channels = out.count() / tokens;
    const int64_t width = spec.weight.shape[-1], kept = width - 1, past = sequences.count * kept;

    // The rows of every sequence's state, and then all tokens.
    const Value rows = composer.temporary(DType::kFloat32, {past + tokens, channels});
    assign(*rows.sliced(0, past, tokens).viewed(out.shape), composer[spec.input]);
    if (kept > 0) {
      assign(*rows.sliced(0, 0, past).viewed({sequences.count, kept, channels}),
             reshaped(batch.initial_states(), {sequences.count, channels, kept}).swapped(1, 2));
    }
    // `[..., channels, length]`, from `kept` before each position on.
    const auto windows = [&](const Value& owners, const Value& positions, int64_t length) {
      const Value at = positions.unsqueezed(1) + arange(composer, length);
      const Value first_token = gather(sequences.begins, owners) + (past - kept);
      const Value starts =
          select(at < kept, (owners * kept).unsqueezed(1), first_token.unsqueezed(1));
      return gather(rows, minimum(starts + at, past + tokens - 1)).swapped(1, 2);
    };

    const Value weight = reshaped(composer[spec.weight], {channels, width});
    Value sums = row_sum(windows(sequences.owners, sequences.positions, width) * weight).at(2, 0);
    if (spec.bias) sums = sums + reshaped(composer[spec.bias], {channels});
    if (spec.activation == "silu") sums = map(DType::kFloat32, Primitive::kSilu, {sums});
    if (kept > 0) {
      Shape shape = spec.states.shape;
      shape[0] = sequences.count;
      const Value lengths = sequences.ends - sequences.begins;
      batch.store_states(
          reshaped(windows(arange(composer, sequences.count), lengths, kept), shape));
    }
    batch.store_results(out, sums);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
