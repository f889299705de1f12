#include "schemas/moe_sum.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/weighted_sum_plan.h"

namespace hotops::cpu {
namespace {

class MoeSum {
 public:
  explicit MoeSum(const ops::MoeSum::Spec& spec)
      : strides_(byte_strides(spec.input, 3)),
        sum_(spec.input, spec.input.shape[1]),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput}}, sum_.cost(), sum_.scratch_bytes())) {}

  void run(const ops::MoeSum::Args& args) const {
    loop_.run({args.out}, [&](const Row& row) {
      const std::byte* token = static_cast<const std::byte*>(args.input) + row.index * strides_[0];
      sum_.run(row, [&](int64_t j) { return WeightedSum::Term{token + j * strides_[1], 1}; });
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  Shape strides_;
  WeightedSum sum_;
  RowLoop loop_;
};

const Registration<ops::MoeSum, MoeSum> registration(backend());

}  // namespace
}  // namespace hotops::cpu
