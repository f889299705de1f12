#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "core/dtype.h"

namespace hotops::cpu {

// The two numbers are read as integers or as floats, like the elements. An interleaved formula
// finds both its inputs at `x`.
using FormulaKernel = void (*)(void* out, const void* x, const void* y, int64_t count,
                               int64_t first_integer, int64_t second_integer, double first,
                               double second);

// For a reducing formula. Rows are dense. `totals` is aligned to 128 bytes, and is used in whole
// vectors.
struct ReductionKernels {
  static constexpr int kMostRows = 8, kMostColumns = 1024;

  double (*sum_row)(const void* row, int64_t count);
  void (*add_rows)(double* totals, const void* const* rows, int count, int64_t columns);
  void (*finish)(void* out, const double* totals, int64_t columns, int64_t terms);
};

HOTOPS_DECLARE_PER_ISA(FormulaKernel formula_kernel(int formula, DType dtype, bool y_is_number))
HOTOPS_DECLARE_PER_ISA(ReductionKernels reduction_kernels(int formula, DType dtype))

}  // namespace hotops::cpu
