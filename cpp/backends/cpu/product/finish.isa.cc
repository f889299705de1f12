#include "backends/cpu/product/finish.h"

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

template <class Out, class C, bool kIsDense>
void finish_rows(const ProductPlan& plan, const Block& block, const Sums<Wide<Out>> sums) {
  using W = Wide<Out>;
  constexpr bool kHasC = !std::is_same_v<C, Absent>;
  const Vec<W> alpha = splat(static_cast<W>(block.alpha)), beta = splat(static_cast<W>(block.beta));
  const Matrix c_matrix = plan.c, out_matrix = plan.out;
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
void finish_as(const ProductPlan& plan, const Block& block, const Sums<Wide<Out>>& sums) {
  const bool is_dense = has_dense_rows(plan.out) && (block.c == nullptr || has_dense_rows(plan.c));
  is_dense ? finish_rows<Out, C, true>(plan, block, sums)
           : finish_rows<Out, C, false>(plan, block, sums);
}

template <class Out>
void finish_as(const ProductPlan& plan, const Block& block, const Sums<Wide<Out>>& sums) {
  if (block.c == nullptr) return finish_as<Out, Absent>(plan, block, sums);
  if constexpr (std::is_same_v<Out, float>) {
    if (plan.c.dtype == DType::kFloat16) return finish_as<Out, Half>(plan, block, sums);
    if (plan.c.dtype == DType::kBFloat16) return finish_as<Out, BFloat16>(plan, block, sums);
  } else if constexpr (std::is_same_v<Wide<Out>, float>) {
    if (plan.c.dtype == DType::kFloat32) return finish_as<Out, float>(plan, block, sums);
  }
  finish_as<Out, Out>(plan, block, sums);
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
      return finish_as<Half>(plan, block, sums);
    case DType::kBFloat16:
      return finish_as<BFloat16>(plan, block, sums);
    default:
      return finish_as<float>(plan, block, sums);
  }
}

void finish(const ProductPlan& plan, const Block& block, const Sums<double>& sums) {
  finish_as<double>(plan, block, sums);
}

void write_second_term(const ProductPlan& plan, const Block& block) {
  plan.out.dtype == DType::kFloat64 ? finish_with_zeros<double>(plan, block)
                                    : finish_with_zeros<float>(plan, block);
}

}  // namespace hotops::cpu::HOTOPS_ISA
