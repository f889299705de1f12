#pragma once

#include "schemas/apply_penalties.h"

namespace hotops::ops {

struct Penalties {
  // Those that are given as numbers. The others change nothing.
  static Penalties of(const Number& repetition, const Number& frequency, const Number& presence) {
    return {repetition ? repetition.real : 1, frequency.real, presence.real};
  }

  void check() const;

  double repetition, frequency, presence;
};

}  // namespace hotops::ops
