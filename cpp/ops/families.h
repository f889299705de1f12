#pragma once

// What the members of the families share, above all back ends.

#include "core/schema.h"
#include "formulas.h"
#include "ops/checks.h"

namespace hotops::ops {

// A member's call. A formula of one input has it twice.
struct FormulaSpec {
  // In bytes, from the address in FormulaArgs. Both halves have the strides of the whole.
  int64_t y_offset() const {
    return formula.family == Family::kGated ? out.shape[-1] * y.strides[-1] * size_of(y.dtype) : 0;
  }

  const Formula& formula;
  const Operand &x, &y, &out;
};

struct FormulaArgs {
  const void *x, *y;
  void* out;
  Number number;  // 1 if it has none
  void* stream;
};

// A reducing member's call.
struct ReductionSpec {
  ReductionSpec(const Formula& formula, const Operand& input, const Shape& dim, bool keepdim,
                const Operand& out)
      : formula(formula), input(input), out(out), rows(input), terms(input), totals(out) {
    rows.shape = rows.strides = terms.shape = terms.strides = totals.strides = {};
    const uint32_t summed = named_axes(dim, input);
    for (int axis = 0; axis < input.rank(); ++axis) {
      const bool is_kept = (summed >> axis & 1) == 0;
      if (is_kept) totals.strides.push_back(out.strides[keepdim ? axis : rows.rank()]);
      order.insert(is_kept ? rows.rank() : axis, axis);
      (is_kept ? rows : terms).shape.push_back(input.shape[axis]);
      (is_kept ? rows : terms).strides.push_back(input.strides[axis]);
      if (input.shape[axis] > 1) sums_last_axis = !is_kept;
    }
    totals.shape = rows.shape;
  }

  const Formula& formula;
  const Operand &input, &out;
  Operand rows, terms;          // `input` with only the axes that are kept, or summed
  Operand totals;               // `out` with the axes of `rows`
  Shape order;                  // the axes of `rows`, then those of `terms`
  bool sums_last_axis = false;  // of those longer than 1
};

}  // namespace hotops::ops
