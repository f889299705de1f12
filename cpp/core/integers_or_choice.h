#pragma once

#include "core/schema.h"

namespace hotops {

// A list of integers, or one of a parameter's strings in its place. The settings then hold the
// complement of the string's index where the list's length would be.
struct IntegersOrChoice {
  static IntegersOrChoice of(const int64_t* words, std::span<const char* const> choices) {
    if (words[0] < 0) return {{}, choices[~words[0]]};
    return {integers_setting(words), {}};
  }

  Shape integers;
  std::string_view choice;  // empty beside integers
};

}  // namespace hotops
