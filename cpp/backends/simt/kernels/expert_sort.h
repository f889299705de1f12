#pragma once

// A stable counting sort of the tokens' choices by expert, a tile of choices to a block. A choice
// of no expert sorts last, as the expert with the number `experts`.

#include "backends/simt/kernel.h"
#include "backends/simt/layout/divisor.h"
#include "backends/simt/layout/strided.h"

namespace hotops::simt {

constexpr int kSortThreads = 512;

struct SortParams {
  Strided choices, offsets;
  Strided map;       // may be absent: the expert that stands for each
  Strided rows;      // may be absent: the row of each choice, or -1
  int64_t* sources;  // for each sorted row: with `rows` its token or -1, and else its choice
  int* counted;      // with several tiles, each choice's expert as it was when it was counted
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

// What a sort without `rows` has left. The kernels that read it take a block for each expert, and
// one more for the choices of none.
struct SortedChoices {
  const int64_t *offsets, *sources;
  int64_t experts;
};
constexpr int kListThreads = 128;

struct AlignParams {
  SortedChoices sorted;
  Strided lists, owners, total;
  int64_t count, length, blocks, block_size;
};
Kernel<AlignParams> align_kernel();

struct ProblemParams {
  SortedChoices sorted;
  Strided offsets, padded_offsets, tokens, rows, tables[2];
  int64_t count, columns[2], depths[2];
  int rows_column, scale_block;
  Divisor k;
};
Kernel<ProblemParams> problem_kernel();

}  // namespace hotops::simt
