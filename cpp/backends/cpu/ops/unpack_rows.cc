#include "schemas/unpack_rows.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/row_lookup_plan.h"
#include "backends/cpu/ops/weight_form.h"

namespace hotops::cpu {
namespace {

using Op = ops::UnpackRows;

class PackedLookup {
 public:
  explicit PackedLookup(const Op::Spec& spec)
      : form_(form_of(spec.weight)),
        indices_(spec.input, 0, form_.outputs),
        loop_(RowLoop::by_rows({{spec.out, Role::kOutput, 1, form_.dtype}}, 2)) {}

  void run(const Op::Args& args) const {
    const int64_t* const indices = indices_.take(args.input);
    loop_.run({args.out}, [&](const Row& row) {
      unpack_rows(form_, static_cast<const std::byte*>(args.weight), indices[row.index], 1,
                  static_cast<std::byte*>(row.data[0]));
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  WeightForm form_;
  IndexSnapshot indices_;
  RowLoop loop_;
};

std::unique_ptr<Plan> plan(const PlanRequest& request) {
  if (Op::spec_of(request).weight.is_packed()) {
    return std::make_unique<KernelPlan<Op, PackedLookup>>(request);
  }
  return std::make_unique<KernelPlan<Op, RowLookup>>(request);
}

[[maybe_unused]] const bool is_registered = (backend().add_planner(Op::schema.id, 0, plan), true);

}  // namespace
}  // namespace hotops::cpu
