#include "backends/cpu/kernels/topk.h"

#include <algorithm>

#include "core/arithmetic.h"

namespace hotops::cpu {
namespace {

constexpr auto is_earlier = [](const Ranked& a, const Ranked& b) {
  return a.level != b.level ? a.level > b.level : a.index < b.index;
};

}  // namespace

int64_t keep_best(Ranked* candidates, int64_t count, int64_t k) {
  std::nth_element(candidates, candidates + k - 1, candidates + count, is_earlier);
  return candidates[k - 1].level;
}

void sort_best(Ranked* candidates, int64_t count, int64_t k) {
  if (count > k) keep_best(candidates, count, k);
  std::sort(candidates, candidates + k, is_earlier);
}

int64_t TopkSearch::room() const { return lesser(length, 2 * k + kLongestBlock) + 1; }

int64_t TopkSearch::scratch_bytes() const {
  return room() * sizeof(Ranked) + length * size_of(dtype) / kBlockVectors;
}

}  // namespace hotops::cpu
