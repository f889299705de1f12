#include "ops/get_cutlass_moe_mm_data.h"

#include "backends/cpu/backend.h"
#include "backends/cpu/ops/expert_sort.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

class GetCutlassMoeMmData {
 public:
  explicit GetCutlassMoeMmData(const ops::GetCutlassMoeMmData::Spec& spec)
      : count_(spec.topk_ids.shape.count()),
        top_k_(spec.topk_ids.shape[1]),
        experts_(spec.num_experts),
        sizes_(spec),
        choices_(spec.topk_ids, -1, experts_),
        offsets_(spec.expert_offsets),
        padded_offsets_(spec.blockscale_offsets),
        tokens_(spec.input_permutation),
        rows_(spec.output_permutation),
        tables_{IndexTable(spec.problem_sizes1), IndexTable(spec.problem_sizes2)} {}

  void run(const ops::GetCutlassMoeMmData::Args& args) const {
    int64_t* const rows = choices_.take(args.topk_ids);
    auto* const offsets = reinterpret_cast<int64_t*>(workspace((experts_ + 2) * sizeof(int64_t)));
    sort_by_expert({rows, rows + count_}, experts_, offsets);
    for (int64_t expert = 0, padded = 0;; ++expert) {
      offsets_.write(args.expert_offsets, 0, expert, offsets[expert]);
      if (args.blockscale_offsets)
        padded_offsets_.write(args.blockscale_offsets, 0, expert, padded);
      if (expert == experts_) break;
      const int64_t count = offsets[expert + 1] - offsets[expert];
      padded += round_up(count, ops::ProblemSizes::kScaleBlock);
      for (int i = 0; i < 2; ++i) {
        void* const table = i == 0 ? args.problem_sizes1 : args.problem_sizes2;
        tables_[i].write(table, expert, sizes_.rows_column, count);
        tables_[i].write(table, expert, 1 - sizes_.rows_column, sizes_.columns[i]);
        tables_[i].write(table, expert, 2, sizes_.depths[i]);
      }
    }
    const int64_t filled = offsets[experts_];
    for (int64_t token = 0, i = 0; i < count_; ++token) {
      for (const int64_t end = i + top_k_; i < end; ++i) {
        rows_.write(args.output_permutation, 0, i, rows[i] < 0 ? filled : rows[i]);
        if (rows[i] >= 0) tokens_.write(args.input_permutation, 0, rows[i], token);
      }
    }
    tokens_.fill(args.input_permutation, filled, count_, -1);
  }
  bool is_long() const { return Effort{5.0 * (count_ + experts_)}.is_long(); }

 private:
  int64_t count_, top_k_, experts_;
  ops::ProblemSizes sizes_;
  IndexSnapshot choices_;
  IndexTable offsets_, padded_offsets_, tokens_, rows_, tables_[2];
};

const Registration<ops::GetCutlassMoeMmData, GetCutlassMoeMmData> registration(backend());

}  // namespace
}  // namespace hotops::cpu
