#include "schemas/moe_align_block_size.h"
#include "backends/simt/backend.h"
#include "backends/simt/kernels/expert_sort_launch.h"

namespace hotops::simt {
namespace {

class MoeAlignBlockSize {
 public:
  explicit MoeAlignBlockSize(const ops::MoeAlignBlockSize::Spec& spec)
      : sort_(spec.topk_ids, spec.num_experts),
        align_(align_kernel(), kListThreads),
        params_{.sorted = {},
                .lists = Strided::of(spec.sorted_token_ids),
                .owners = Strided::of(spec.experts_ids),
                .total = Strided::of(spec.num_tokens_post_pad),
                .count = sort_.params.count,
                .length = spec.sorted_token_ids.shape[0],
                .blocks = spec.experts_ids.shape[0],
                .block_size = spec.block_size} {
    sort_.params.map = Strided::of(spec.expert_map);
  }

  void run(const ops::MoeAlignBlockSize::Args& args) const {
    SortParams sorting = sort_.params;
    sorting.choices.bind(args.topk_ids);
    sorting.map.bind(args.expert_map);
    sort_.run(sorting, args.stream, [&](const SortedChoices& sorted) {
      AlignParams p = params_;
      p.sorted = sorted;
      p.lists.bind(args.sorted_token_ids);
      p.owners.bind(args.experts_ids);
      p.total.bind(args.num_tokens_post_pad);
      align_(sorted.experts + 1, args.stream, p);
    });
  }

 private:
  ExpertSort sort_;
  Launch<AlignParams> align_;
  AlignParams params_;
};

const DeviceRegistration<ops::MoeAlignBlockSize, MoeAlignBlockSize> registration;

}  // namespace
}  // namespace hotops::simt
