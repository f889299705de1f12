#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/index_map.h"

namespace hotops::simt {

constexpr int kMaxArgmaxThreads = 256;

struct Candidate {
  uint64_t level;  // orders as the elements do
  int64_t index;
};

// A team searches one piece of a row. If there are several, a second kernel picks their winner.
struct ArgmaxParams {
  const void* input;
  void* out;
  Candidate* candidates;  // [rows, pieces]
  Divisor pieces;
  int64_t piece_length;
  uint64_t sign_bit;       // 0 for an unsigned integer
  uint64_t infinity_bits;  // 0 for any integer
  int element_bytes;
  DType out_dtype;
  Teams teams;
  IndexMap<2> rows;      // of `input` and `out`
  IndexMap<1> elements;  // of a row
};

// A row `is_straight` if one stride steps through it.
Kernel<ArgmaxParams> argmax_search_kernel(DType dtype, bool is_straight);
Kernel<ArgmaxParams> argmax_pick_kernel();

}  // namespace hotops::simt
