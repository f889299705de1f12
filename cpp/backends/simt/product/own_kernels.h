#pragma once

#include "backends/simt/product/step.h"

namespace hotops::simt::product {

// One launch for any problem, with no reuse of what it loads.
OwnedStep plan_plainly(const Problem& problem);

// One launch that reads a 16-bit `b` once, for a problem with a float32 `a` that suits it.
bool has_few_rows(const Problem& problem);
OwnedStep plan_few_rows(const Problem& problem);

}  // namespace hotops::simt::product
