#pragma once

// The ways to compute a problem, which a Product chooses from.

#include <functional>

#include "backends/simt/product/blas_call.h"

namespace hotops::simt::product {

// One launch for any problem, with no reuse of what it loads.
OwnedStep plan_plainly(const Problem& problem);

// One launch that reads a 16-bit `b` once, for a problem with a float32 `a` that suits it.
bool has_few_rows(const Problem& problem);
OwnedStep plan_few_rows(const Problem& problem);

// How many threads share each of the `tiles` of such a kernel, whose sums take `steps`.
int few_rows_width(int64_t tiles, int64_t steps);

using PlanPiece = std::function<OwnedStep(const Problem&)>;

// Computes a problem in pieces of at most `length` along `axis`, which is its m, its n or one of
// its batch axes.
OwnedStep split(const Problem& problem, const Axis& axis, int64_t length, const PlanPiece& plan);

// Computes a problem whose m, n and k are within the limits with `library`. Tensors that it cannot
// take as they are go through scratch memory, and `c` reaches it as a bias or by way of `out`.
OwnedStep stage_for(Library library, const Problem& problem);

// Has `plan` compute it with `a` and `out` in float32, and rounds the result once.
OwnedStep in_float32(const Problem& problem, const PlanPiece& plan);

}  // namespace hotops::simt::product
