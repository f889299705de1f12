#include "backends/library/rotation.h"

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"

namespace hotops::library {

Angles angles_at(const Value& cosines, const Value& sines, const Value& positions) {
  const Index index = Index::into(cosines.shape[0], positions);
  const auto rows_of = [&](const Value& table) {
    return widened(gather(table, index.safe)).unsqueezed(-2);
  };
  return {rows_of(cosines), rows_of(sines), index.is_valid.unsqueezed(-1).unsqueezed(-1)};
}

void rotate(const Value& heads, const Angles& angles, bool pairs_neighbours) {
  const int64_t pairs = angles.cosines.shape[-1], step = pairs_neighbours ? 2 : 1;
  const Value first = heads.sliced(-1, 0, pairs, step);
  const Value second = heads.sliced(-1, pairs_neighbours ? 1 : pairs, pairs, step);
  if (first.empty()) return;
  const Value x = dense(widened(first)), y = dense(widened(second));
  const Value new_x = select(angles.is_valid, x * angles.cosines - y * angles.sines, x);
  const Value new_y = select(angles.is_valid, y * angles.cosines + x * angles.sines, y);
  assign(first, new_x);
  assign(second, new_y);
}

}  // namespace hotops::library
