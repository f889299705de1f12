#include "backends/simt/product/product.h"

#include "backends/simt/product/steps.h"

namespace hotops::simt::product {
namespace {

// Up to this many terms in a matrix, one plain launch beats copies around a BLAS call.
constexpr int64_t kMaxPlainTerms = 4096;
// How much of a narrower `b` is widened at a time. It stays in the cache of a large device.
constexpr int64_t kWidenedBytes = 32 << 20;

bool is_small_and_awkward(const Problem& problem) {
  if (problem.m.length * problem.n.length > kMaxPlainTerms / problem.k.length) return false;
  return problem.batch.size() > 1 || !is_addressable(problem, kA) || !is_addressable(problem, kB) ||
         !is_addressable(problem, kOut);
}

OwnedStep choose(Library library, const Problem& problem) {
  const auto plan = [&](const Problem& piece) { return choose(library, piece); };
  if (problem.k.length == 0 || problem.k.length > kMaxDepth) return plan_plainly(problem);
  if (problem.m.length > kMaxSide) return split(problem, problem.m, kMaxSide, plan);
  if (problem.n.length > kMaxSide) return split(problem, problem.n, kMaxSide, plan);
  if (has_few_rows(problem)) return plan_few_rows(problem);
  if (is_small_and_awkward(problem)) return plan_plainly(problem);
  if (!blas_takes(problem.dtypes[kA], problem.dtypes[kOut])) return in_float32(problem, plan);
  if (const int64_t most = max_columns(problem); problem.n.length > most) {
    return split(problem, problem.n, most, plan);
  }
  return stage_for(library, problem);
}

}  // namespace

int64_t max_columns(const Problem& problem) {
  if (problem.dtypes[kB] == problem.dtypes[kA]) return kMaxSide;
  const int64_t fitting = kWidenedBytes / size_of(problem.dtypes[kA]) / problem.k.length;
  // Whole tiles for BLAS, and in any case pieces as aligned as their tensors.
  const int64_t multiple = fitting >= 128 ? 128 : 8;
  return lesser(greater(fitting / multiple, 1) * multiple, kMaxSide);
}

Product::Product(Library library, const Problem& problem) : step_(choose(library, problem)) {}

}  // namespace hotops::simt::product
