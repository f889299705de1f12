#include "backends/cpu/kernels/formula.h"

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/simd/reductions.h"
#include "formulas.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace functions {
#define HOTOPS_FORMULA HOTOPS_INLINE
#include "formulas.inc"
}  // namespace functions

namespace {

using ops::Family;

template <int kFirst>
struct EverySecond {
  static constexpr int of(int lane, int) { return kFirst + 2 * lane; }
};

template <class T>
struct Pairs {
  HOTOPS_INLINE Pairs(const T* from, AllLanes) : low(load(from)), high(load(from + kLanes<T>)) {}
  HOTOPS_INLINE Pairs(const T* from, int count) {
    T padded[2 * kLanes<T>] = {};
    __builtin_memcpy(padded, from, 2 * count * sizeof(T));
    *this = {padded, AllLanes{}};
  }

  Vec<Wide<T>> low, high;
};

template <int kFormula, class T, bool kYIsNumber>
void compute_row(void* out, const void* x_row, const void* y_row, int64_t count,
                 int64_t first_integer, int64_t second_integer, double first_real,
                 double second_real) {
  using W = Wide<T>;
  constexpr Family kFamily = ops::kFormulas[kFormula].family;
  const auto number = [](int64_t integer, double real) {
    return splat<W>(std::is_integral_v<W> ? static_cast<W>(integer) : static_cast<W>(real));
  };
  const Vec<W> first = number(first_integer, first_real),
               second = number(second_integer, second_real);
  const T *xs = static_cast<const T*>(x_row), *ys = static_cast<const T*>(y_row);
  store_each(static_cast<T*>(out), count, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
    Vec<W> x, y;
    if constexpr (kFamily == Family::kInterleaved) {
      const Pairs<T> pairs(xs + 2 * i, lanes);
      x = shuffle<EverySecond<0>>(pairs.low, pairs.high);
      y = shuffle<EverySecond<1>>(pairs.low, pairs.high);
    } else {
      x = load(xs + i, lanes);
      y = kFamily == Family::kUnary || kYIsNumber ? second : load(ys + i, lanes);
    }
    return functions::compute<kFormula>(x, y, first, second);
  });
}

template <int kFormula>
FormulaKernel kernel_for(DType dtype, bool y_is_number) {
  constexpr ops::Integers kIntegers = ops::kFormulas[kFormula].integers;
  constexpr bool kIsBinary = ops::kFormulas[kFormula].family == Family::kBinary;
  const auto pick = [=]<class T>(T) {
    return y_is_number ? &compute_row<kFormula, T, kIsBinary> : &compute_row<kFormula, T, false>;
  };
  if constexpr (kIntegers != ops::Integers::kRefused) {
    if (!is_float(dtype)) return ops::visit_formula_integer<kIntegers>(dtype, pick);
  }
  return visit_float(dtype, pick);
}

template <int kFormula, class T>
struct Reduction {
  using W = Wide<T>;
  using Totals = typename VectorOf<double, kLanes<W> * sizeof(double)>::Type;

  HOTOPS_INLINE static Vec<W> term(const void* row, int64_t i, auto lanes) {
    const Vec<W> x = load(static_cast<const T*>(row) + i, lanes);
    return functions::compute<kFormula>(x, x, x, x);
  }

  static double sum_row(const void* row, int64_t count) {
    return sum_over<W>(count, [=](int64_t i, auto lanes) { return term(row, i, lanes); });
  }

  static void add_rows(double* totals, const void* const* rows, int count, int64_t columns) {
    const auto add = [=](int height) HOTOPS_INLINE_LAMBDA {
      for_each_vector<W>(columns, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
        Vec<W> sum = term(rows[0], i, lanes);
        for (int j = 1; j < height; ++j) sum += term(rows[j], i, lanes);
        *reinterpret_cast<Totals*>(totals + i) += __builtin_convertvector(sum, Totals);
      });
    };
    count == ReductionKernels::kMostRows ? add(ReductionKernels::kMostRows)
                                         : add(count);  // unrolls
  }

  static void finish(void* out, const double* totals, int64_t columns, int64_t terms) {
    const double divisor = ops::kFormulas[kFormula].averages ? terms : 1;
    store_each(static_cast<T*>(out), columns, [=](int64_t i, auto) HOTOPS_INLINE_LAMBDA {
      return __builtin_convertvector(*reinterpret_cast<const Totals*>(totals + i) / divisor,
                                     Vec<W>);
    });
  }
};

}  // namespace

ReductionKernels reduction_kernels(int formula, DType dtype) {
  return ops::visit_index<ReductionKernels, ops::kFirstReduction, ops::kFormulaCount>(
      formula, [=]<class Index>(Index) {
        return visit_float(dtype, []<class T>(T) {
          using R = Reduction<Index::value, T>;
          return ReductionKernels{R::sum_row, R::add_rows, R::finish};
        });
      });
}

FormulaKernel formula_kernel(int formula, DType dtype, bool y_is_number) {
  return ops::visit_index<FormulaKernel, 0, ops::kFirstReduction>(
      formula, [=](auto index) { return kernel_for<decltype(index)::value>(dtype, y_is_number); });
}

}  // namespace hotops::cpu::HOTOPS_ISA
