#pragma once

#include <cstddef>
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
// vectors. A row's last vector is loaded whole if it ends before `readable`, which may be null.
struct ReductionKernels {
  static constexpr int kGroupRows = 8, kMostColumns = 1024;

  // Sets a total for each of `count` rows, which are `stride` bytes apart.
  void (*sum_rows)(double* totals, const void* first, int64_t stride, int64_t count, int64_t length,
                   const void* readable);
  // Adds such rows to the totals, as one sum for each group of them.
  void (*add_rows)(double* totals, const std::byte* first, int64_t stride, int64_t count,
                   int64_t columns, const void* readable);
  void (*finish)(void* out, const double* totals, int64_t columns, int64_t terms);
  // Both of those, for rows that are one group.
  void (*finish_group)(void* out, const std::byte* first, int64_t stride, int64_t count,
                       int64_t columns);
};

HOTOPS_DECLARE_PER_ISA(FormulaKernel formula_kernel(int formula, DType dtype, bool y_is_number))
HOTOPS_DECLARE_PER_ISA(ReductionKernels reduction_kernels(int formula, DType dtype))

}  // namespace hotops::cpu
