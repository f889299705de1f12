#pragma once

#include "backends/device/workspace.h"
#include "backends/simt/kernels/expert_sort.h"
#include "backends/simt/launch.h"
#include "core/operand.h"

namespace hotops::simt {

class ExpertSort {
 public:
  ExpertSort(const Operand& choices, int64_t experts)
      : count_(sort_count_kernel(), kSortThreads),
        scan_(sort_scan_kernel(), kSortThreads),
        place_(sort_place_kernel(), kSortThreads) {
    params.choices = Strided::of(choices);
    params.count = choices.shape.count();
    params.tiles = greater(ceil_div(params.count, kSortThreads), 1);
    params.experts = experts;
    params.k = Divisor::of(greater(choices.shape[1], 1));
  }

  // `p` is `params` with its tensors bound. Without `offsets` it makes its own. What `use` is given
  // lasts for the work that it submits.
  void run(SortParams p, void* stream, const auto& use) const {
    const int64_t entries = p.tiles > 1 ? p.tiles * (p.experts + 2) : 0;
    const int64_t own_offsets = p.offsets.data == nullptr ? p.experts + 1 : 0;
    const device::Workspace workspace(
        own_offsets * sizeof(int64_t) + (p.count + entries) * (sizeof(int64_t) + sizeof(int)),
        stream);
    auto* const offsets = reinterpret_cast<int64_t*>(workspace.data());
    if (own_offsets > 0) p.offsets = {offsets, 0, 1, DType::kInt64};
    p.sources = offsets + own_offsets;
    if (p.tiles > 1) {
      p.starts = p.sources + p.count;
      p.lower_counts = reinterpret_cast<int*>(p.starts + entries);
      p.counted = p.lower_counts + entries;
      count_(p.tiles, stream, p);
      scan_(ceil_div(p.experts + 1, kSortThreads), stream, p);
    }
    place_(p.tiles, stream, p);
    use(SortedChoices{offsets, p.sources, p.experts});
  }

  SortParams params{};

 private:
  Launch<SortParams> count_, scan_, place_;
};

}  // namespace hotops::simt
