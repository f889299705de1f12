#pragma once

#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/checks.h"
#include "ops/views.h"

namespace hotops::cpu {

// The plan of `softmax` or `log_softmax`.
template <class Op, bool kIsLog>
class SoftmaxRows {
 public:
  explicit SoftmaxRows(const typename Op::Spec& spec)
      : kernel_(kIsLog ? HOTOPS_FOR_ACTIVE_ISA(log_softmax_kernel)(spec.out.dtype)
                       : HOTOPS_FOR_ACTIVE_ISA(softmax_kernel)(spec.out.dtype)),
        loop_(plan_rows(spec)) {}

  void run(const typename Op::Args& args) const {
    loop_.run({args.out, args.input},
              [&](const Row& row) { kernel_(row.data[0], row.data[1], row.length, row.scratch); });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  static RowLoop plan_rows(const typename Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const Operand out = ops::with_axis_last(spec.out, axis);
    const Operand input = ops::with_axis_last(spec.input, axis);
    return RowLoop::by_rows({{out, Role::kOutput}, {input, Role::kInput, 1, out.dtype}}, 0.6,
                            kIsLog ? 0 : softmax_scratch_bytes(out.dtype, out.shape[-1]));
  }

  SoftmaxKernel kernel_;
  RowLoop loop_;
};

}  // namespace hotops::cpu
