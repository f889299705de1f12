// Each step is a pass over a few rows of sums in the first-level cache, so that the dtypes and the
// gates need no loop for each of their combinations.

#include "backends/cpu/packed/epilogue.h"

#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/product/verbs.h"

namespace hotops::cpu::HOTOPS_ISA {

using product::Corner, product::Epilogue, product::RawSums;

namespace {

constexpr int64_t kRowsAtOnce = 8;

// Calls `visit` with a value of the element type, of those that are computed in `W`.
template <class W, class Visit>
HOTOPS_INLINE void visit_element(DType dtype, Visit visit) {
  if constexpr (std::is_same_v<W, float>) {
    if (dtype == DType::kFloat16) return visit(Half{});
    if (dtype == DType::kBFloat16) return visit(BFloat16{});
  }
  visit(W{});
}

template <class T>
void add_as(const RawSums sums, const std::byte* from, const Matrix matrix) {
  using W = Wide<T>;
  for (int64_t row = 0; row < sums.rows; ++row) {
    W* const to = as<W>(sums.first + row * sums.stride);
    const std::byte* const terms = element_at(from, matrix, row, 0);
    if (has_dense_rows(matrix)) {
      for_each_vector<T>(sums.columns, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
        store(to + i, load(to + i) + load(as<T>(terms) + i, lanes));
      });
    } else {
      for (int64_t i = 0; i < sums.columns; ++i) {
        to[i] += widen(*as<T>(terms + i * matrix.column_stride));
      }
    }
  }
}

template <class W>
void add(const RawSums& sums, const std::byte* from, const Matrix& matrix) {
  visit_element<W>(matrix.dtype, [&]<class T>(T) { add_as<T>(sums, from, matrix); });
}

template <class W, class Activation>
void gate_with(const RawSums sums, Activation activation) {
  for (int64_t row = 0; row < sums.rows; ++row) {
    W* const first = as<W>(sums.first + row * sums.stride);
    const W* const second = as<W>(sums.second_half + row * sums.stride);
    for (int64_t i = 0; i < sums.columns; i += kLanes<W>) {
      store(first + i, activation(load(first + i)) * load(second + i));
    }
  }
}

template <class W>
void gate(const RawSums& sums, ops::Gate kind) {
  switch (kind) {
    case ops::Gate::kNone:
      return;
    case ops::Gate::kSilu:
      return gate_with<W>(sums, [](Vec<W> x) HOTOPS_INLINE_LAMBDA { return functions::silu(x); });
    case ops::Gate::kGelu:
      return gate_with<W>(sums, [](Vec<W> x) HOTOPS_INLINE_LAMBDA { return functions::gelu(x); });
    case ops::Gate::kGeluTanh:
      return gate_with<W>(sums,
                          [](Vec<W> x) HOTOPS_INLINE_LAMBDA { return functions::gelu_tanh(x); });
  }
}

template <class T>
void write_as(const RawSums sums, std::byte* out, const Matrix matrix) {
  using W = Wide<T>;
  for (int64_t row = 0; row < sums.rows; ++row) {
    const W* const from = as<W>(sums.first + row * sums.stride);
    std::byte* const to = element_at(out, matrix, row, 0);
    if (has_dense_rows(matrix)) {
      for_each_vector<T>(sums.columns, [=](int64_t i, auto lanes) HOTOPS_INLINE_LAMBDA {
        store(as<T>(to) + i, load(from + i), lanes);
      });
    } else {
      for (int64_t i = 0; i < sums.columns; ++i) {
        *as<T>(to + i * matrix.column_stride) = narrow<T>(from[i]);
      }
    }
  }
}

template <class W>
void apply_as(const Epilogue& epilogue, const Corner& first, const RawSums& all) {
  const bool has_gate = epilogue.gate != ops::Gate::kNone;
  for (int64_t row = 0; row < all.rows; row += kRowsAtOnce) {
    const Corner corner = moved(first, epilogue, row, 0);
    const RawSums sums{all.first + row * all.stride,
                       has_gate ? all.second_half + row * all.stride : nullptr, all.stride,
                       lesser(kRowsAtOnce, all.rows - row), all.columns};
    if (corner.c != nullptr) add<W>(sums, corner.c, epilogue.c);
    if (corner.c != nullptr && has_gate) {
      add<W>({sums.second_half, nullptr, sums.stride, sums.rows, sums.columns},
             corner.c + epilogue.c_half_bytes, epilogue.c);
    }
    gate<W>(sums, epilogue.gate);
    if (corner.residual != nullptr) add<W>(sums, corner.residual, epilogue.residual);
    visit_element<W>(epilogue.out.dtype,
                     [&]<class T>(T) { write_as<T>(sums, corner.out, epilogue.out); });
  }
}

}  // namespace

void apply_epilogue(const Epilogue& epilogue, const Corner& corner, const RawSums& sums) {
  epilogue.out.dtype == DType::kFloat64 ? apply_as<double>(epilogue, corner, sums)
                                        : apply_as<float>(epilogue, corner, sums);
}

}  // namespace hotops::cpu::HOTOPS_ISA
