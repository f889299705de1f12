#include "schemas/moe_permute.h"
#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/expert_sort.h"
#include "backends/simt/kernels/row_lookup.h"

namespace hotops::simt {
namespace {

Operand tokens_of_rows(const ops::MoePermute::Spec& spec) {
  Operand tokens = spec.rows;
  tokens.describe_new(DType::kInt64, spec.out.shape.first(1));
  return tokens;
}

class MoePermute {
 public:
  explicit MoePermute(const ops::MoePermute::Spec& spec)
      : count_(sort_count_kernel(), kSortThreads),
        scan_(sort_scan_kernel(), kSortThreads),
        place_(sort_place_kernel(), kSortThreads),
        lookup_(spec.out, spec.input, tokens_of_rows(spec), 0) {
    params_.choices = Strided::of(spec.topk_indices);
    params_.offsets = Strided::of(spec.offsets);
    params_.rows = Strided::of(spec.rows);
    params_.count = spec.out.shape[0];
    params_.tiles = greater(ceil_div(params_.count, kSortThreads), 1);
    params_.experts = spec.experts;
    params_.k = Divisor::of(greater(spec.rows.shape[1], 1));
  }

  void run(const ops::MoePermute::Args& args) const {
    SortParams p = params_;
    const int64_t entries = p.tiles > 1 ? p.tiles * (p.experts + 2) : 0;
    const Workspace workspace((p.count + entries) * (sizeof(int64_t) + sizeof(int)), args.stream);
    p.choices.bind(args.topk_indices);
    p.offsets.bind(args.offsets);
    p.rows.bind(args.rows);
    p.tokens = reinterpret_cast<int64_t*>(workspace.data());
    if (p.tiles > 1) {
      p.starts = p.tokens + p.count;
      p.lower_counts = reinterpret_cast<int*>(p.starts + entries);
      p.counted = p.lower_counts + entries;
      count_(p.tiles, args.stream, p);
      scan_(ceil_div(p.experts + 1, kSortThreads), args.stream, p);
    }
    place_(p.tiles, args.stream, p);
    lookup_.run(args.out, args.input, p.tokens, args.stream);
  }

 private:
  Launch<SortParams> count_, scan_, place_;
  RowLookup lookup_;
  SortParams params_{};
};

const DeviceRegistration<ops::MoePermute, MoePermute> registration;

}  // namespace
}  // namespace hotops::simt
