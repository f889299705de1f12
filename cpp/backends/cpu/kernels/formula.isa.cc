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

// The lower or upper half of each group of `2 * kWidth` lanes.
template <int kWidth, int kHalf>
struct HalfOfGroups {
  static constexpr int of(int lane, int) {
    return (lane / kWidth * 2 + kHalf) * kWidth + lane % kWidth;
  }
};

// The sum of each vector's lanes, in the order of `sum_lanes`. There is a vector for each lane.
template <int kCount, class V>
HOTOPS_INLINE V sum_lanes_of_each(V* vectors) {
  constexpr int kHalf = kCount / 2;
#pragma GCC unroll 8
  for (int i = 0; i < kHalf; ++i) {
    const V a = vectors[2 * i], b = vectors[2 * i + 1];
    vectors[i] = shuffle<HalfOfGroups<kHalf, 0>>(a, b) + shuffle<HalfOfGroups<kHalf, 1>>(a, b);
  }
  if constexpr (kHalf > 1) return sum_lanes_of_each<kHalf>(vectors);
  return vectors[0];
}

// The lower or upper halves of two vectors, a lane of each in turn.
template <int kHalf>
struct InTurn {
  static constexpr int of(int lane, int lanes) {
    return (kHalf * lanes + lane) / 2 + lane % 2 * lanes;
  }
};

template <int kFormula, class T>
struct Reduction {
  using W = Wide<T>;
  using Totals = typename VectorOf<double, kLanes<W> * sizeof(double)>::Type;
  static constexpr int kGroup = ReductionKernels::kGroupRows;

  HOTOPS_INLINE static Vec<W> term_of(Vec<W> x) { return functions::compute<kFormula>(x, x, x, x); }
  HOTOPS_INLINE static Vec<W> term(const void* row, int64_t i, auto lanes) {
    return term_of(load(static_cast<const T*>(row) + i, lanes));
  }

  // Whether a whole vector may be loaded, here and in each earlier row.
  HOTOPS_INLINE static bool is_whole(const void* row, int64_t i, auto lanes, const void* readable) {
    const auto end = reinterpret_cast<uintptr_t>(row) + (i + kLanes<W>)*sizeof(T);
    return std::is_same_v<decltype(lanes), AllLanes> ||
           end <= reinterpret_cast<uintptr_t>(readable);
  }

  // Short rows share the work of adding up their lanes, which changes no bit.
  static void sum_rows(double* totals, const void* first, int64_t stride, int64_t count,
                       int64_t length, const void* readable) {
    const auto terms_of = [=](int64_t index) HOTOPS_INLINE_LAMBDA {
      return [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
        const void* const row = static_cast<const char*>(first) + index * stride;
        return is_whole(row, i, lanes, readable) ? term(row, i, AllLanes{}) : term(row, i, lanes);
      };
    };
    int64_t done = 0;
    for (; length <= kSumBlock && done + kLanes<W> <= count; done += kLanes<W>) {
      Vec<W> sums[kLanes<W>];
#pragma GCC unroll 1
      for (int j = 0; j < kLanes<W>; ++j) {
        sums[j] = fold<W>(0, length, 0, terms_of(done + j), [](auto x, auto y) { return x + y; });
      }
      *reinterpret_cast<Totals*>(totals + done) =
          __builtin_convertvector(sum_lanes_of_each<kLanes<W>>(sums), Totals);
    }
    for (; done < count; ++done) totals[done] = sum_over<W>(length, terms_of(done));
  }

  // In parts, since GCC would take a whole `Totals` through memory.
  HOTOPS_INLINE static void add_to(double* totals, Vec<W> sum) {
    constexpr int kStep = kLanes<double>;
    [&]<int... kLane>(std::integer_sequence<int, kLane...>) HOTOPS_INLINE_LAMBDA {
      const auto add = [](double* to, auto part) HOTOPS_INLINE_LAMBDA {
        store(to, load(to) + __builtin_convertvector(part, F64));
      };
      add(totals, __builtin_shufflevector(sum, sum, kLane...));
      if constexpr (kLanes<W> > kStep) {
        add(totals + kStep, __builtin_shufflevector(sum, sum, (kStep + kLane)...));
      }
    }(std::make_integer_sequence<int, kStep>());
  }

  HOTOPS_INLINE static Vec<W> sum_down(const std::byte* row, int64_t stride, int64_t count,
                                       int64_t i, auto lanes) {
    Vec<W> sum = term(row, i, lanes);
#pragma GCC unroll 1
    for (int64_t j = 1; j < count; ++j) sum += term(row + j * stride, i, lanes);
    return sum;
  }

  // Of a whole group of rows. Bfloat16 is widened in its lanes, as even and odd columns.
  HOTOPS_INLINE static void add_two_vectors(double* totals, const std::byte* row, int64_t stride) {
    constexpr bool kSplits = std::is_same_v<T, BFloat16>;
    Vec<W> low{}, high{};
#pragma GCC unroll 8
    for (int j = 0; j < kGroup; ++j) {
      Vec<W> a, b;
      if constexpr (kSplits) {
        const U32 pairs = bits_as<U32>(load(as<uint8_t>(row + j * stride)));
        a = term_of(bits_as<F32>(pairs << 16)), b = term_of(bits_as<F32>(pairs & 0xffff0000));
      } else {
        a = term(row + j * stride, 0, AllLanes{}),
        b = term(row + j * stride, kLanes<W>, AllLanes{});
      }
      low = j == 0 ? a : low + a;
      high = j == 0 ? b : high + b;
    }
    add_to(totals, kSplits ? shuffle<InTurn<0>>(low, high) : low);
    add_to(totals + kLanes<W>, kSplits ? shuffle<InTurn<1>>(low, high) : high);
  }

  static void add_rows(double* totals, const std::byte* row, int64_t stride, int64_t count,
                       int64_t columns, const void* readable) {
    for (; count > 0; count -= kGroup, row += kGroup * stride) {
      int64_t done = 0;
      for (; count >= kGroup && done + 2 * kLanes<W> <= columns; done += 2 * kLanes<W>) {
        add_two_vectors(totals + done, row + done * sizeof(T), stride);
      }
      for_each_vector<W>(columns - done, [=](int64_t rest, auto lanes) HOTOPS_INLINE_LAMBDA {
        const int64_t i = done + rest;
        if (count < kGroup || !is_whole(row + (kGroup - 1) * stride, i, lanes, readable)) {
          return add_to(totals + i, sum_down(row, stride, lesser(count, kGroup), i, lanes));
        }
        Vec<W> sum = term(row, i, AllLanes{});
#pragma GCC unroll 8
        for (int j = 1; j < kGroup; ++j) sum += term(row + j * stride, i, AllLanes{});
        add_to(totals + i, sum);
      });
    }
  }

  // The 0 stands for the total that -0 would be added to. A quotient of floats has the same bits
  // when it is rounded by way of a double.
  static void finish_group(void* out, const std::byte* row, int64_t stride, int64_t count,
                           int64_t columns) {
    const W divisor = ops::kFormulas[kFormula].averages ? count : 1;
    store_each(static_cast<T*>(out), columns, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
      return (sum_down(row, stride, count, i, lanes) + W{0}) / divisor;
    });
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
          return ReductionKernels{R::sum_rows, R::add_rows, R::finish, R::finish_group};
        });
      });
}

FormulaKernel formula_kernel(int formula, DType dtype, bool y_is_number) {
  return ops::visit_index<FormulaKernel, 0, ops::kFirstReduction>(
      formula, [=](auto index) { return kernel_for<decltype(index)::value>(dtype, y_is_number); });
}

}  // namespace hotops::cpu::HOTOPS_ISA
