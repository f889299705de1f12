#pragma once

// What the members of the families share, above all back ends.

#include "core/schema.h"
#include "formulas.h"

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

}  // namespace hotops::ops
