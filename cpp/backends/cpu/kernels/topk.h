#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// An element, with an integer that is larger the earlier its value ranks.
struct Ranked {
  int64_t level, index;
};

// Moves the best `k` to the front, and gives the level of the last of them. `k` is at least 1.
int64_t keep_best(Ranked* candidates, int64_t count, int64_t k);
void sort_best(Ranked* candidates, int64_t count, int64_t k);

// A search of dense rows, with `k` from 1 to `length`.
struct TopkSearch {
  static constexpr int kBlockVectors = 16;
  static constexpr int64_t kLongestBlock = kBlockVectors * 64;

  // How many candidates there are at most: a selection's worth, and then one more block.
  int64_t room() const;
  // The candidates, and then a vector of peaks for each block.
  int64_t scratch_bytes() const;

  int64_t length, k;
  DType dtype;
  bool wants_largest;
};

using TopkKernel = void (*)(const TopkSearch& search, void* values, int64_t* indices,
                            const void* input, std::byte* scratch);

HOTOPS_DECLARE_PER_ISA(TopkKernel topk_kernel(DType dtype))

}  // namespace hotops::cpu
