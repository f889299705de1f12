#include "schemas/moe_unpermute.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/weighted_sum_plan.h"
#include "backends/cpu/rows/indices.h"

namespace hotops::cpu {
namespace {

class MoeUnpermute {
 public:
  explicit MoeUnpermute(const ops::MoeUnpermute::Spec& spec)
      : input_stride_(byte_strides(spec.input, 2)[0]),
        k_(spec.rows.shape[1]),
        rows_(spec.rows, -1, spec.input.shape[0]),
        sum_(spec.input, k_),
        loop_(RowLoop::by_rows(
            {{spec.out, Role::kOutput}, {spec.topk_weights, Role::kInput, 1, DType::kFloat64}},
            sum_.cost(), sum_.scratch_bytes())) {}

  void run(const ops::MoeUnpermute::Args& args) const {
    const int64_t* const rows = rows_.take(args.rows);
    loop_.run({args.out, args.topk_weights}, [&](const Row& row) {
      sum_.run(row, [&](int64_t j) -> WeightedSum::Term {
        const int64_t source = rows[row.index * k_ + j];
        if (source < 0) return {};
        return {static_cast<const std::byte*>(args.input) + source * input_stride_,
                static_cast<const double*>(row.data[1])[j]};
      });
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  int64_t input_stride_, k_;
  IndexSnapshot rows_;
  WeightedSum sum_;
  RowLoop loop_;
};

const Registration<ops::MoeUnpermute, MoeUnpermute> registration(backend());

}  // namespace
}  // namespace hotops::cpu
