#pragma once

#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

// The complete sums of part of a block, in rows `stride` apart that are padded to whole vectors.
template <class W>
struct Sums {
  const W* first;
  int64_t stride;
  int64_t row, column, rows, columns;
};

// Writes alpha * sums + beta * c to the output, of any dtype and strides, rounding once.
void finish(const ProductPlan& plan, const Block& block, const Sums<float>& sums);
void finish(const ProductPlan& plan, const Block& block, const Sums<double>& sums);

}  // namespace hotops::cpu::HOTOPS_ISA
