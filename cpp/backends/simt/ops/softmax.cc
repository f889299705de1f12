#include "schemas/softmax.h"

#include <optional>

#include "backends/device/transfer.h"
#include "backends/simt/backend.h"
#include "backends/simt/softmax/plan.h"
#include "ops/checks.h"
#include "ops/views.h"

namespace hotops::simt {
namespace {

SoftmaxPlan plan_rows(const ops::Softmax::Spec& spec) {
  const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
  const Operand& input = spec.input.dtype == spec.out.dtype ? spec.input : spec.out;
  return {ops::with_axis_last(spec.out, axis), ops::with_axis_last(input, axis), false};
}

// An input of another dtype is converted into `out`, and the rest is done there.
class Softmax {
 public:
  explicit Softmax(const ops::Softmax::Spec& spec) : softmax_(plan_rows(spec)) {
    if (spec.input.dtype != spec.out.dtype) convert_.emplace(spec.out, spec.input);
  }

  void run(const ops::Softmax::Args& args) const {
    if (convert_) convert_->run(args.out, args.input, args.stream);
    softmax_.run(args.out, convert_ ? args.out : args.input, args.stream);
  }

 private:
  SoftmaxPlan softmax_;
  std::optional<Transfer> convert_;
};

const DeviceRegistration<ops::Softmax, Softmax> registration;

}  // namespace
}  // namespace hotops::simt
