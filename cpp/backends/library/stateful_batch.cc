#include "backends/library/stateful_batch.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library {

StatefulBatch::StatefulBatch(const Segments& segments, const Value& states,
                             const Value& state_indices, const Value& has_initial_state)
    : sequences(segments), states_(states), has_initial_state_(has_initial_state) {
  const Value indices = state_indices ? state_indices : arange(*states.composer, sequences.count);
  slots_ = Index::into(states.shape[0], indices);
  is_padding_ = Words::of(indices).high < 0;
}

Value StatefulBatch::initial_states() const {
  const Value held = widened(gather(states_, slots_.safe));
  if (!has_initial_state_) return held;
  Value is_kept = 0 < low_word(has_initial_state_);
  while (is_kept.rank() < held.rank()) is_kept = is_kept.unsqueezed(-1);
  return select(is_kept, held, 0);
}

void StatefulBatch::store_states(const Value& last) const {
  if (states_.empty()) return;
  Scatter({slots_.safe}, slots_.is_valid & (sequences.begins < sequences.ends))
      .store(states_, converted(last, states_.dtype));
}

void StatefulBatch::store_results(const Value& out, const Value& results) const {
  const Value nan = out.composer->constant(DType::kFloat32, NAN);
  // 1 stands for a result, and anything else for itself.
  const Value fates = select(slots_.is_valid, 1, select(is_padding_, 0, nan));
  const Value fate = select(sequences.is_inside, gather(fates, sequences.owners), 0).unsqueezed(1);
  assign(out, reshaped(select(equal(fate, 1), results, fate), out.shape));
}

}  // namespace hotops::library
