#pragma once

#include "core/shape.h"

namespace hotops::ops {

// M-RoPE: a token has three positions. Each pair of features turns by the first, unless it lies in
// the section of the second or of the third.
struct RotarySections {
  static constexpr int kPositions = 3;
  struct Section {
    int64_t first, count;
  };

  // Without sections both counts are 0, and a token has one position.
  template <class Spec>
  static RotarySections of(const Spec& spec) {
    const Shape& sizes = spec.sections;
    if (sizes.rank() == 0) return {};
    if (!spec.interleaved_sections) {
      return {true, 1, {{sizes[0], sizes[1]}, {sizes[0] + sizes[1], sizes[2]}}};
    }
    const int64_t pairs = sizes[0] + sizes[1] + sizes[2];
    return {true, 3, {{1, lesser(sizes[1], (pairs + 1) / 3)}, {2, lesser(sizes[2], pairs / 3)}}};
  }

  constexpr explicit operator bool() const { return are_given; }

  // `number` is 0 for the second position, and 1 for the third.
  constexpr bool holds(int number, int64_t pair) const {
    const int64_t distance = pair - later[number].first;
    return distance >= 0 && distance < later[number].count * step &&
           (step == 1 || distance % 3 == 0);
  }

  bool are_given;
  int step;  // between the pairs of a section
  Section later[kPositions - 1];
};

// The axes of `positions` that the heads have too.
template <class Spec>
Shape token_shape(const Spec& spec) {
  return spec.sections.rank() == 0 ? spec.positions.shape : spec.positions.shape.without(0);
}

}  // namespace hotops::ops
