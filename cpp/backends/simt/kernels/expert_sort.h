#pragma once

// A stable counting sort of the tokens' choices by expert, a tile of choices to a block. A choice
// of no expert sorts last, as the expert with the number `experts`.

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

constexpr int kSortThreads = 512;

struct SortParams {
  Strided choices, offsets, rows;
  int64_t* tokens;  // for each sorted row, or -1
  int* counted;     // with several tiles, each choice's expert as it was when it was counted
  // Both have `experts + 2` entries for each tile.
  int* lower_counts;  // how many of its choices are lower experts
  int64_t* starts;    // the row of its first choice of the expert
  int64_t count, tiles, experts;
  Divisor k;
};

// With several tiles, these two run first: a block for each tile, then a thread for each offset.
Kernel<SortParams> sort_count_kernel();
Kernel<SortParams> sort_scan_kernel();
Kernel<SortParams> sort_place_kernel();

}  // namespace hotops::simt
