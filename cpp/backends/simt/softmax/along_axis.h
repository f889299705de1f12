#pragma once

#include <optional>

#include "backends/device/transfer.h"
#include "backends/simt/softmax/plan.h"
#include "ops/checks.h"
#include "ops/views.h"

namespace hotops::simt {

// The plan of `softmax` or `log_softmax`. An input of another dtype is converted into `out`, and
// the rest is done there.
template <class Op, SoftmaxKind kKind>
class SoftmaxAlongAxis {
 public:
  explicit SoftmaxAlongAxis(const typename Op::Spec& spec) : softmax_(plan_rows(spec)) {
    if (spec.input.dtype != spec.out.dtype) convert_.emplace(spec.out, spec.input);
  }

  void run(const typename Op::Args& args) const {
    if (convert_) convert_->run(args.out, args.input, args.stream);
    softmax_.run(args.out, convert_ ? args.out : args.input, args.stream);
  }

 private:
  static SoftmaxPlan plan_rows(const typename Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const Operand& input = spec.input.dtype == spec.out.dtype ? spec.input : spec.out;
    return {ops::with_axis_last(spec.out, axis), ops::with_axis_last(input, axis), kKind};
  }

  SoftmaxPlan softmax_;
  std::optional<Transfer> convert_;
};

}  // namespace hotops::simt
