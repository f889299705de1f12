#include <optional>
#include <vector>

#include "backends/cpu/ops/linear_plans.h"
#include "backends/cpu/product/product.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/workspace.h"
#include "ops/grouped_linear.h"

namespace hotops::cpu {
namespace {

using product::Block;

class GroupedLinear {
 public:
  explicit GroupedLinear(const ops::GroupedLinear::Spec& spec)
      : product_(product_of(spec)),
        experts_(spec.weights.shape[0]),
        input_stride_(byte_strides(spec.input, 2)[0]),
        weights_stride_(byte_strides(spec.weights, 3)[0]),
        bias_stride_(byte_strides(spec.bias, 2)[0]),
        out_stride_(byte_strides(spec.out, 2)[0]),
        offsets_(spec.offsets, 0, product_.m + 1) {
    if (spec.weights.is_packed()) weights_stride_ = packed_bytes(form_of(spec.weights));
    if (has_driver(spec.weights)) driver_.emplace(driver_for(product_, spec.weights, spec.format));
    is_long_ = driver_ ? driver_->is_long() : plan_for(product_.m).is_long();
  }

  void run(const ops::GroupedLinear::Args& args) const {
    const int64_t* const offsets = offsets_.take(args.offsets);
    const auto rows_between = [&](int64_t begin, int64_t end, int64_t expert) {
      return Block{static_cast<const std::byte*>(args.input) + begin * input_stride_,
                   static_cast<const std::byte*>(args.weights) + expert * weights_stride_,
                   static_cast<const std::byte*>(args.bias) + expert * bias_stride_,
                   static_cast<std::byte*>(args.out) + begin * out_stride_,
                   end - begin,
                   product_.n,
                   1,
                   1};
    };
    const int64_t first = offsets[0];
    int64_t last = first;
    std::vector<Block> groups;
    groups.reserve(lesser(experts_, product_.m));
    for (int64_t expert = 0; expert < experts_; ++expert) {
      const int64_t end = offsets[expert + 1];
      if (end < last) {
        fail(ErrorKind::kIndex, "'offsets' holds ", end, " as its element ", expert + 1,
             ", expected at least the ", last, " before it");
      }
      if (end > last) groups.push_back(rows_between(last, end, expert));
      last = end;
    }
    driver_ ? driver_->run(groups) : multiply_floats(groups);
    for (const Block& unused : {rows_between(0, first, 0), rows_between(last, product_.m, 0)}) {
      if (unused.rows > 0) clear(unused);
    }
  }
  bool is_long() const { return is_long_; }
  const char* name() const { return driver_ ? driver_->name() : "by_expert"; }

 private:
  // An expert's number of rows is data, and decides which kernel suits it.
  TunedProduct plan_for(int64_t rows) const {
    ops::Product product = product_;
    product.m = rows;
    return TunedProduct(product);
  }

  void clear(const Block& unused) const {
    ops::Product product = product_;
    product.m = unused.rows;
    product.k = 0;
    product.c = {};
    product.gate = ops::Gate::kNone;  // a driver's call may have one, and it keeps zeros
    TunedProduct(product).run(nullptr, nullptr, nullptr, unused.out, 1, 1);
  }

  void multiply_floats(const std::vector<Block>& groups) const {
    std::vector<TunedProduct> plans;
    plans.reserve(groups.size());
    int64_t scratch_bytes = 0;
    for (const Block& group : groups) {
      const TunedProduct& plan = plans.emplace_back(plan_for(group.rows));
      scratch_bytes = greater(scratch_bytes, plan.scratch_bytes());
    }
    workspace(scratch_bytes, thread_count());  // so that no later expert runs out of memory
    for (size_t i = 0; i < groups.size(); ++i) {
      plans[i].run(groups[i].a, groups[i].b, groups[i].c, groups[i].out, 1, 1);
    }
  }

  ops::Product product_;
  int64_t experts_, input_stride_, weights_stride_, bias_stride_, out_stride_;
  IndexSnapshot offsets_;
  std::optional<packed::Driver> driver_;
  bool is_long_;
};

const LinearRegistration<ops::GroupedLinear, GroupedLinear, GroupedLinear> registration;

}  // namespace
}  // namespace hotops::cpu
