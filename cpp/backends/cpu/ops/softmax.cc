#include "backends/cpu/kernels/softmax.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/checks.h"
#include "ops/views.h"
#include "schemas/softmax.h"

namespace hotops::cpu {
namespace {

RowLoop plan_rows(const ops::Softmax::Spec& spec) {
  const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
  const Operand out = ops::with_axis_last(spec.out, axis);
  return RowLoop::by_rows(
      {{out, Role::kOutput}, {ops::with_axis_last(spec.input, axis), Role::kInput, 1, out.dtype}},
      0.6, softmax_scratch_bytes(out.dtype, out.shape[-1]));
}

class Softmax {
 public:
  explicit Softmax(const ops::Softmax::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(softmax_kernel)(spec.out.dtype)), loop_(plan_rows(spec)) {}

  void run(const ops::Softmax::Args& args) const {
    loop_.run({args.out, args.input},
              [&](const Row& row) { kernel_(row.data[0], row.data[1], row.length, row.scratch); });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  SoftmaxKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::Softmax, Softmax> registration(backend());

}  // namespace
}  // namespace hotops::cpu
