#include "backends/simt/product/blas_call.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace hotops::simt::product {
namespace {

// The leading dimension of `tensor` if its elements are adjacent along `inner`, and else 0.
int leading_dimension(Tensor tensor, const Axis& inner, const Axis& outer) {
  if (inner.length > 1 && inner.strides[tensor] != 1) return 0;
  const int64_t leading = outer.length > 1 ? outer.strides[tensor] : inner.length;
  const bool fits = leading >= inner.length && leading <= std::numeric_limits<int>::max();
  return fits ? static_cast<int>(leading) : 0;
}

BlasCall::Matrix describe(const Problem& problem, Tensor tensor, const Axis& rows,
                          const Axis& columns) {
  const int plain = leading_dimension(tensor, rows, columns);
  const int transposed = leading_dimension(tensor, columns, rows);
  // A vector can be either, and a leading dimension of 1 would rule out wide loads.
  const bool is_transposed = tensor != kOut && transposed > plain;
  const int leading = is_transposed ? transposed : plain;
  const int64_t batch_stride = problem.batch.empty() ? 0 : problem.batch[0].strides[tensor];
  const int64_t step = std::gcd(leading, batch_stride) * size_of(problem.dtypes[tensor]);
  const auto alignment = static_cast<int>(std::gcd(step, problem.alignments[tensor]));
  return {tensor, problem.dtypes[tensor], is_transposed, leading, batch_stride, alignment};
}

}  // namespace

bool is_row_major(const Problem& problem, Tensor tensor) {
  return leading_dimension(tensor, problem.columns(tensor), problem.rows(tensor)) != 0;
}

bool is_addressable(const Problem& problem, Tensor tensor) {
  const auto runs_backwards = [&](const Axis& axis) { return axis.strides[tensor] < 0; };
  if (std::ranges::any_of(problem.batch, runs_backwards)) return false;
  return is_row_major(problem, tensor) ||
         leading_dimension(tensor, problem.rows(tensor), problem.columns(tensor)) != 0;
}

BlasCall::BlasCall(const Problem& problem)
    : k(static_cast<int>(problem.k.length)),
      batch(problem.batch.empty() ? 1 : static_cast<int>(problem.batch[0].length)),
      has_bias(problem.has(kC)) {
  // A row-major a @ b is a column-major b.T @ a.T.
  const bool is_swapped = is_row_major(problem, kOut);
  const Axis& rows = is_swapped ? problem.n : problem.m;
  const Axis& columns = is_swapped ? problem.m : problem.n;
  m = static_cast<int>(rows.length);
  n = static_cast<int>(columns.length);
  left = describe(problem, is_swapped ? kB : kA, rows, problem.k);
  right = describe(problem, is_swapped ? kA : kB, problem.k, columns);
  out = describe(problem, kOut, rows, columns);
}

}  // namespace hotops::simt::product
