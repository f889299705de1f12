#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

namespace hotops::cpu {

// A stable counting sort that replaces each expert in `choices` by its row, and leaves a -1 alone.
// `offsets` gets the first row of each expert, and then the end of the last. It needs room for
// `experts + 2`.
inline void sort_by_expert(std::span<int64_t> choices, int64_t experts, int64_t* offsets) {
  // Until the choices are placed, the first row of an expert stands one place late.
  std::fill_n(offsets, experts + 2, 0);
  for (const int64_t expert : choices) offsets[expert + 2] += expert >= 0;
  for (int64_t expert = 0; expert < experts; ++expert) offsets[expert + 2] += offsets[expert + 1];
  for (int64_t& choice : choices) choice = choice < 0 ? -1 : offsets[choice + 1]++;
}

}  // namespace hotops::cpu
