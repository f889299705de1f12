#pragma once

#include "backends/library/composer.h"

namespace hotops::library {

// The order of each row of a matrix of any dtype. NaN is the largest, and equals keep their order.
class Ranking {
 public:
  Ranking(const Value& x, bool largest_first);

  // The columns of each row's first `count`, as int32.
  Value columns(int64_t count) const;
  // Those columns of a matrix like `x`.
  Value pick(const Value& matrix, int64_t count) const;

 private:
  Value starts_, places_;  // counted through all the rows
};

}  // namespace hotops::library
