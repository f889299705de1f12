#include "schemas/moe_align_block_size.h"

#include <algorithm>

#include "backends/cpu/backend.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/workspace.h"

namespace hotops::cpu {
namespace {

class MoeAlignBlockSize {
 public:
  explicit MoeAlignBlockSize(const ops::MoeAlignBlockSize::Spec& spec)
      : count_(spec.topk_ids.shape.count()),
        experts_(spec.num_experts),
        block_size_(spec.block_size),
        length_(spec.sorted_token_ids.shape[0]),
        blocks_(spec.experts_ids.shape[0]),
        has_map_(spec.expert_map),
        choices_(spec.topk_ids, -1, experts_),
        map_(spec.expert_map, -1, experts_),
        sorted_(spec.sorted_token_ids),
        owners_(spec.experts_ids),
        total_(spec.num_tokens_post_pad) {}

  void run(const ops::MoeAlignBlockSize::Args& args) const {
    // Both are indexed by expert, from -1.
    int64_t* const map =
        reinterpret_cast<int64_t*>(workspace(2 * (experts_ + 1) * sizeof(int64_t))) + 1;
    int64_t* const next = map + experts_ + 1;
    map[-1] = -1;
    if (has_map_) std::copy_n(map_.take(args.expert_map), experts_, map);
    int64_t* const choices = choices_.take(args.topk_ids);
    std::fill_n(next - 1, experts_ + 1, 0);
    for (int64_t i = 0; i < count_; ++i) {
      if (has_map_) choices[i] = map[choices[i]];
      ++next[choices[i]];
    }

    int64_t end = 0, block = 0;
    for (int64_t expert = 0; expert < experts_; ++expert) {
      const int64_t filled = end + std::exchange(next[expert], end);
      for (; end < filled; end += block_size_) owners_.write(args.experts_ids, 0, block++, expert);
      sorted_.fill(args.sorted_token_ids, filled, end, count_);
    }
    sorted_.fill(args.sorted_token_ids, end, length_, count_);
    owners_.fill(args.experts_ids, block, blocks_, -1);
    total_.write(args.num_tokens_post_pad, 0, 0, end);
    for (int64_t i = 0; i < count_; ++i) {
      if (choices[i] >= 0) sorted_.write(args.sorted_token_ids, 0, next[choices[i]]++, i);
    }
  }
  bool is_long() const { return Effort{4.0 * count_ + experts_ + length_ + blocks_}.is_long(); }

 private:
  int64_t count_, experts_, block_size_, length_, blocks_;
  bool has_map_;
  IndexSnapshot choices_, map_;
  IndexTable sorted_, owners_, total_;
};

const Registration<ops::MoeAlignBlockSize, MoeAlignBlockSize> registration(backend());

}  // namespace
}  // namespace hotops::cpu
