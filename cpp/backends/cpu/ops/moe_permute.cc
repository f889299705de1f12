#include <algorithm>
#include <span>

#include "backends/cpu/backend.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/strided_copy.h"
#include "backends/cpu/workspace.h"
#include "schemas/moe_permute.h"

namespace hotops::cpu {
namespace {

class MoePermute {
 public:
  explicit MoePermute(const ops::MoePermute::Spec& spec)
      : tokens_(spec.topk_indices.shape[0]),
        k_(spec.topk_indices.shape[1]),
        hidden_(spec.input.shape[1]),
        experts_(spec.experts),
        dtype_(spec.input.dtype),
        input_strides_(byte_strides(spec.input, 2)),
        out_strides_(byte_strides(spec.out, 2)),
        choices_(spec.topk_indices, -1, experts_),
        offsets_(spec.offsets),
        rows_(spec.rows),
        effort_{(10 + 0.05 * hidden_ * size_of(dtype_)) * tokens_ * k_} {}

  void run(const ops::MoePermute::Args& args) const {
    int64_t* const places = choices_.take(args.topk_indices);
    const int64_t filled = sort(places, args.offsets);
    const auto copy_to = [&](int64_t row, const void* from, int64_t stride) {
      if (hidden_ == 0) return;
      copy_run(static_cast<std::byte*>(args.out) + row * out_strides_[0], out_strides_[1],
               static_cast<const std::byte*>(from), stride, hidden_, dtype_);
    };
    parallel_for(tokens_, effort_.threads(), [&](int64_t token, int) {
      const auto* from = static_cast<const std::byte*>(args.input) + token * input_strides_[0];
      for (int64_t j = 0; j < k_; ++j) {
        const int64_t row = places[token * k_ + j];
        rows_.write(args.rows, token, j, row);
        if (row >= 0) copy_to(row, from, input_strides_[1]);
      }
    });
    constexpr uint64_t kZero = 0;
    for (int64_t row = filled; row < tokens_ * k_; ++row) copy_to(row, &kZero, 0);
  }
  bool is_long() const { return effort_.is_long(); }

 private:
  // A counting sort that replaces each expert in `places` by its row. It writes `offsets`, and
  // gives the number of rows that have an expert.
  int64_t sort(int64_t* places, void* offsets) const {
    auto* const next = reinterpret_cast<int64_t*>(workspace((experts_ + 1) * sizeof(int64_t)));
    const std::span choices(places, tokens_ * k_);
    std::fill_n(next, experts_ + 1, 0);
    for (const int64_t expert : choices) next[expert + 1] += expert >= 0;
    for (int64_t expert = 0; expert <= experts_; ++expert) {
      if (expert > 0) next[expert] += next[expert - 1];
      offsets_.write(offsets, 0, expert, next[expert]);
    }
    for (int64_t& choice : choices) choice = choice < 0 ? -1 : next[choice]++;
    return next[experts_];
  }

  int64_t tokens_, k_, hidden_, experts_;
  DType dtype_;
  Shape input_strides_, out_strides_;
  IndexSnapshot choices_;
  IndexTable offsets_, rows_;
  Effort effort_;
};

const Registration<ops::MoePermute, MoePermute> registration(backend());

}  // namespace
}  // namespace hotops::cpu
