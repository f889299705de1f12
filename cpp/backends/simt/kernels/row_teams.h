#pragma once

#include "backends/simt/kernels/teams.h"
#include "backends/simt/layout/axes.h"

namespace hotops::simt {

// The teams that read a tensor with the fewest transactions. It is the first of those in `rows`,
// and `stride` is along a row.
inline Teams coalescing_teams(const Axes& rows, int64_t length, int64_t stride, DType dtype,
                              int max_threads = kMaxTeamThreads) {
  const bool lie_side_by_side =
      rows[0].size > 1 && magnitude(stride) > greater(1, magnitude(rows[0].strides[0]));
  return lie_side_by_side ? Teams::across(length, dtype, rows.count(), max_threads)
                          : Teams::along(length, dtype, max_threads);
}

}  // namespace hotops::simt
