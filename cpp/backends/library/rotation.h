#pragma once

#include "backends/library/value.h"

namespace hotops::library {

// The rotary angles of some tokens.
class Angles {
 public:
  // From float32 [tokens..., pairs]. A token gets NaN unless `is_valid` [tokens...].
  Angles(const Value& cosines, const Value& sines, const Value& is_valid);

  // The first features of `heads` [tokens..., heads, size], in place and in float32.
  void rotate(const Value& heads, bool pairs_neighbours) const;

 private:
  Value cosines_, sines_, is_valid_;
};

}  // namespace hotops::library
