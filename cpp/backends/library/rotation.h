#pragma once

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/value.h"

namespace hotops::library {

// The rotary angles of some tokens.
class Angles {
 public:
  // From float32 [tokens..., pairs]. A token gets NaN unless `is_valid` [tokens...].
  Angles(const Value& cosines, const Value& sines, const Value& is_valid)
      : cosines_(dense(cosines).unsqueezed(-2)),
        sines_(dense(sines).unsqueezed(-2)),
        is_valid_(is_valid.unsqueezed(-1).unsqueezed(-1)) {}

  // The first features of `heads` [tokens..., heads, size], in place and in float32.
  void rotate(const Value& heads, bool pairs_neighbours) const {
    const int64_t pairs = cosines_.shape[-1], step = pairs_neighbours ? 2 : 1;
    const Value first = heads.sliced(-1, 0, pairs, step);
    const Value second = heads.sliced(-1, pairs_neighbours ? 1 : pairs, pairs, step);
    if (first.empty()) return;
    const Value x = dense(widened(first)), y = dense(widened(second));
    const Value new_x = select(is_valid_, x * cosines_ - y * sines_, NAN);
    const Value new_y = select(is_valid_, y * cosines_ + x * sines_, NAN);
    assign(first, new_x);
    assign(second, new_y);
  }

 private:
  Value cosines_, sines_, is_valid_;
};

}  // namespace hotops::library
