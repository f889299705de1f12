#include "ops/get_cutlass_moe_mm_data.h"

#include "backends/simt/backend.h"
#include "backends/simt/kernels/expert_sort_launch.h"

namespace hotops::simt {
namespace {

class GetCutlassMoeMmData {
 public:
  explicit GetCutlassMoeMmData(const ops::GetCutlassMoeMmData::Spec& spec)
      : sort_(spec.topk_ids, spec.num_experts), describe_(problem_kernel(), kListThreads) {
    const ops::ProblemSizes sizes(spec);
    params_ = {.sorted = {},
               .offsets = Strided::of(spec.expert_offsets),
               .padded_offsets = Strided::of(spec.blockscale_offsets),
               .tokens = Strided::of(spec.input_permutation),
               .rows = Strided::of(spec.output_permutation),
               .tables = {Strided::of(spec.problem_sizes1), Strided::of(spec.problem_sizes2)},
               .count = sort_.params.count,
               .columns = {sizes.columns[0], sizes.columns[1]},
               .depths = {sizes.depths[0], sizes.depths[1]},
               .rows_column = sizes.rows_column,
               .scale_block = sizes.kScaleBlock,
               .k = sort_.params.k};
  }

  void run(const ops::GetCutlassMoeMmData::Args& args) const {
    SortParams sorting = sort_.params;
    sorting.choices.bind(args.topk_ids);
    sort_.run(sorting, args.stream, [&](const SortedChoices& sorted) {
      ProblemParams p = params_;
      p.sorted = sorted;
      p.offsets.bind(args.expert_offsets);
      p.padded_offsets.bind(args.blockscale_offsets);
      p.tokens.bind(args.input_permutation);
      p.rows.bind(args.output_permutation);
      p.tables[0].bind(args.problem_sizes1);
      p.tables[1].bind(args.problem_sizes2);
      describe_(sorted.experts + 1, args.stream, p);
    });
  }

 private:
  ExpertSort sort_;
  Launch<ProblemParams> describe_;
  ProblemParams params_;
};

const DeviceRegistration<ops::GetCutlassMoeMmData, GetCutlassMoeMmData> registration;

}  // namespace
}  // namespace hotops::simt
