#pragma once

#include "backends/library/value.h"

namespace hotops::library {

// For each token, with an axis of length 1 for the heads and then one for the pairs.
struct Angles {
  Value cosines, sines;
  Value is_valid;  // a token is left alone where it is false
};

// From tables [positions, pairs], at int32 or int64 positions of any value.
Angles angles_at(const Value& cosines, const Value& sines, const Value& positions);

// Rotates the first features of `heads` [..., heads, size] in place, in float32.
void rotate(const Value& heads, const Angles& angles, bool pairs_neighbours);

}  // namespace hotops::library
