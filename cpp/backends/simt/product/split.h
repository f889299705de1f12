#pragma once

#include <functional>

#include "backends/simt/product/step.h"

namespace hotops::simt::product {

using PlanPiece = std::function<OwnedStep(const Problem&)>;

// Computes a problem in pieces of at most `length` along `axis`, which is its m, its n or one of
// its batch axes.
OwnedStep split(const Problem& problem, const Axis& axis, int64_t length, const PlanPiece& plan);

}  // namespace hotops::simt::product
