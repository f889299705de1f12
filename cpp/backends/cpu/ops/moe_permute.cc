#include "schemas/moe_permute.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/expert_sort.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/strided_copy.h"
#include "backends/cpu/workspace.h"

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
    auto* const offsets = reinterpret_cast<int64_t*>(workspace((experts_ + 2) * sizeof(int64_t)));
    sort_by_expert({places, places + tokens_ * k_}, experts_, offsets);
    for (int64_t i = 0; i <= experts_; ++i) offsets_.write(args.offsets, 0, i, offsets[i]);
    const int64_t filled = offsets[experts_];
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
