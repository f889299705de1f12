#include "backends/cpu/kernels/formula.h"

#include "backends/cpu/kernels/functions.h"
#include "formulas.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace functions {
#define HOTOPS_FORMULA HOTOPS_INLINE
#include "formulas.inc"
}  // namespace functions

namespace {

template <int kFormula, class T>
void compute_row(void* out, const void* x, const void* y, int64_t count, int64_t integer,
                 double real) {
  using W = Wide<T>;
  const Vec<W> number =
      splat<W>(std::is_integral_v<W> ? static_cast<W>(integer) : static_cast<W>(real));
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    constexpr bool kIsUnary = ops::kFormulas[kFormula].family == ops::Family::kUnary;
    const Vec<W> first = load(static_cast<const T*>(x) + i, lanes);
    return functions::compute<kFormula>(
        first, kIsUnary ? first : load(static_cast<const T*>(y) + i, lanes), number);
  });
}

template <int kFormula>
FormulaKernel kernel_for(DType dtype) {
  constexpr ops::Integers kIntegers = ops::kFormulas[kFormula].integers;
  const auto pick = []<class T>(T) { return &compute_row<kFormula, T>; };
  if constexpr (kIntegers != ops::Integers::kRefused) {
    if (!is_float(dtype)) return ops::visit_formula_integer<kIntegers>(dtype, pick);
  }
  return visit_float(dtype, pick);
}

}  // namespace

FormulaKernel formula_kernel(int formula, DType dtype) {
  return ops::visit_index<FormulaKernel, ops::kFormulaCount>(
      formula, [=](auto index) { return kernel_for<decltype(index)::value>(dtype); });
}

}  // namespace hotops::cpu::HOTOPS_ISA
