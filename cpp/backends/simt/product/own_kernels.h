#pragma once

#include "backends/simt/product/step.h"

namespace hotops::simt::product {

// One launch for any problem, with no reuse of what it loads.
OwnedStep plan_plainly(const Problem& problem);

// One launch that reads a 16-bit `b` once, for a problem with a float32 `a` that suits it.
bool has_few_rows(const Problem& problem);
OwnedStep plan_few_rows(const Problem& problem);

// How many threads share each of the `tiles` of such a kernel, whose sums take `steps`.
int few_rows_width(int64_t tiles, int64_t steps);

}  // namespace hotops::simt::product
