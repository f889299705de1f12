#include "backends/cpu/product/finish.h"

#include "backends/cpu/product/pack.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

struct Absent {};

template <class T>
[[gnu::noinline]] Vec<Wide<T>> load_strided(const std::byte* from, int64_t stride, int count) {
  return stride == 0 ? splat(widen(*as<T>(from))) : gather<T>(from, stride, count);
}

template <class T>
[[gnu::noinline]] void store_strided(std::byte* to, int64_t stride, Vec<Wide<T>> value, int count) {
  T elements[kLanes<T>];
  store(elements, value);
  for (int i = 0; i < count; ++i) *as<T>(to + i * stride) = elements[i];
}

// How `out` and `c` lie.
struct Targets {
  Matrix out, c;
};

template <class Out, class C, bool kIsDense>
void finish_rows(const Targets& to, const Block& block, const Sums<Wide<Out>> sums) {
  using W = Wide<Out>;
  constexpr bool kHasC = !std::is_same_v<C, Absent>;
  const Vec<W> alpha = splat(static_cast<W>(block.alpha)), beta = splat(static_cast<W>(block.beta));
  const Matrix c_matrix = to.c, out_matrix = to.out;
  const std::byte* const first_c = block.c;
  std::byte* const first_out = block.out;
  for (int64_t row = 0; row < sums.rows; ++row) {
    const auto finish_vector = [&](int64_t column, int count) __attribute__((always_inline)) {
      Vec<W> value = alpha * load(sums.first + row * sums.stride + column);
      if constexpr (kHasC) {
        const std::byte* c = element_at(first_c, c_matrix, sums.row + row, sums.column + column);
        const Vec<W> term = kIsDense || c_matrix.column_stride == sizeof(C)
                                ? load_up_to(as<C>(c), count)
                                : load_strided<C>(c, c_matrix.column_stride, count);
        value = fma(beta, term, value);
      }
      std::byte* out = element_at(first_out, out_matrix, sums.row + row, sums.column + column);
      if (kIsDense || out_matrix.column_stride == sizeof(Out)) {
        store_up_to(as<Out>(out), value, count);
      } else {
        store_strided<Out>(out, out_matrix.column_stride, value, count);
      }
    };
    int64_t column = 0;
    for (; column + kLanes<W> <= sums.columns; column += kLanes<W>)
      finish_vector(column, kLanes<W>);
    if (column < sums.columns) finish_vector(column, static_cast<int>(sums.columns - column));
  }
}

template <class Out, class C>
void finish_as(const Targets& to, const Block& block, const Sums<Wide<Out>>& sums) {
  const bool is_dense = has_dense_rows(to.out) && (block.c == nullptr || has_dense_rows(to.c));
  is_dense ? finish_rows<Out, C, true>(to, block, sums)
           : finish_rows<Out, C, false>(to, block, sums);
}

template <class Out>
void finish_as(const Targets& to, const Block& block, const Sums<Wide<Out>>& sums) {
  if (block.c == nullptr) return finish_as<Out, Absent>(to, block, sums);
  if constexpr (std::is_same_v<Out, float>) {
    if (to.c.dtype == DType::kFloat16) return finish_as<Out, Half>(to, block, sums);
    if (to.c.dtype == DType::kBFloat16) return finish_as<Out, BFloat16>(to, block, sums);
  } else if constexpr (std::is_same_v<Wide<Out>, float>) {
    if (to.c.dtype == DType::kFloat32) return finish_as<Out, float>(to, block, sums);
  }
  finish_as<Out, Out>(to, block, sums);
}

// Where the columns of `out` are dense, squares of sums are transposed first.
template <class Out>
void finish_either_way(const ProductPlan& plan, const Block& block, const Sums<Wide<Out>>& sums) {
  using W = Wide<Out>;
  if (has_dense_rows(plan.out) || !has_dense_columns(plan.out) || sums.rows < kLanes<W>) {
    return finish_as<Out>({plan.out, plan.c}, block, sums);
  }
  const auto transposed = [](const Matrix& matrix) {
    return Matrix{matrix.column_stride, matrix.row_stride, matrix.dtype};
  };
  constexpr int64_t kSide = 32;
  const Matrix turned{sizeof(W), sums.stride * int64_t{sizeof(W)},
                      sizeof(W) == 4 ? DType::kFloat32 : DType::kFloat64};
  alignas(kVectorBytes) W square[kSide * kSide];
  for (int64_t column = 0; column < sums.columns; column += kSide) {
    for (int64_t row = 0; row < sums.rows; row += kSide) {
      const int64_t rows = lesser(kSide, sums.rows - row),
                    columns = lesser(kSide, sums.columns - column);
      pack_a(square, kSide,
             {reinterpret_cast<const std::byte*>(sums.first + row * sums.stride + column), turned,
              columns, rows});
      finish_as<Out>({transposed(plan.out), transposed(plan.c)}, block,
                     {square, kSide, sums.column + column, sums.row + row, columns, rows});
    }
  }
}

template <class W>
void finish_with_zeros(const ProductPlan& plan, Block block) {
  constexpr int64_t kColumns = 256;
  const W zeros[kColumns] = {};
  // Adding -0 changes no value, not even the sign of a zero.
  block.alpha = block.c == nullptr ? 0.0 : -0.0;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t column = 0; column < block.columns; column += kColumns) {
      finish(plan, block,
             Sums<W>{zeros, 0, row, column, 1, lesser(kColumns, block.columns - column)});
    }
  }
}

}  // namespace

void finish(const ProductPlan& plan, const Block& block, const Sums<float>& sums) {
  switch (plan.out.dtype) {
    case DType::kFloat16:
      return finish_either_way<Half>(plan, block, sums);
    case DType::kBFloat16:
      return finish_either_way<BFloat16>(plan, block, sums);
    default:
      return finish_either_way<float>(plan, block, sums);
  }
}

void finish(const ProductPlan& plan, const Block& block, const Sums<double>& sums) {
  finish_either_way<double>(plan, block, sums);
}

void write_second_term(const ProductPlan& plan, const Block& block) {
  plan.out.dtype == DType::kFloat64 ? finish_with_zeros<double>(plan, block)
                                    : finish_with_zeros<float>(plan, block);
}

}  // namespace hotops::cpu::HOTOPS_ISA
