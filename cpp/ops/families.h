#pragma once

// What the members of the families share, above all back ends.

#include "core/schema.h"
#include "formulas.h"
#include "ops/checks.h"

namespace hotops::ops {

inline Number negated(Number number) {
  return {number.kind, static_cast<int64_t>(0 - static_cast<uint64_t>(number.integer)),
          -number.real};
}

// The integers of a dtype.
struct IntegerRange {
  explicit IntegerRange(DType dtype)
      : highest((__int128{1} << (8 * size_of(dtype) - has_sign(dtype))) - 1),
        lowest(has_sign(dtype) ? -highest - 1 : 0) {}

  // Of an integer, or an infinity.
  static __int128 exact(Number number) {
    if (number.kind == Number::Kind::kReal) return (number.real < 0 ? -1 : 1) * (__int128{1} << 64);
    return number.real < 0 ? __int128{number.integer}
                           : __int128{static_cast<uint64_t>(number.integer)};
  }
  int64_t nearest(Number number) const {
    const __int128 value = exact(number);
    return static_cast<int64_t>(value < lowest ? lowest : value > highest ? highest : value);
  }

  __int128 highest, lowest;
};

// A member's call. A formula of one input has it twice. An absent `y` is the second number.
struct FormulaSpec {
  // In bytes, from the address in FormulaArgs. Both halves have the strides of the whole.
  int64_t y_offset() const {
    if (formula.family == Family::kInterleaved) return y.strides[-1] * size_of(y.dtype);
    return formula.family == Family::kGated ? out.shape[-1] * y.strides[-1] * size_of(y.dtype) : 0;
  }

  const Formula& formula;
  const Operand &x, &y, &out;
};

struct FormulaArgs {
  // One of the numbers, for tensors of integers.
  int64_t integer(Number number, DType dtype) const {
    return are_bounds ? IntegerRange(dtype).nearest(number) : number.integer;
  }

  const void *x, *y;
  void* out;
  Number first, second;  // 1 if it has none
  bool are_bounds;       // so they saturate, where others wrap around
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
