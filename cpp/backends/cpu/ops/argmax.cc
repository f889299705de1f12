#include "backends/cpu/kernels/argmax.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/indices.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/checks.h"
#include "ops/views.h"
#include "schemas/argmax.h"

namespace hotops::cpu {
namespace {

RowLoop plan_rows(const ops::Argmax::Spec& spec) {
  constexpr double kCost = 0.1;
  if (!spec.dim) {
    return RowLoop::by_rows(
        {{spec.input, Role::kInput, spec.input.rank()}, {spec.out, Role::kOutput, 0}}, kCost);
  }
  const int axis = ops::normalize_axis("dim", *spec.dim, spec.input);
  return RowLoop::by_rows({{ops::with_axis_last(spec.input, axis)},
                           {spec.keepdim ? ops::with_axis_last(spec.out, axis) : spec.out,
                            Role::kOutput, spec.keepdim}},
                          kCost);
}

class Argmax {
 public:
  explicit Argmax(const ops::Argmax::Spec& spec)
      : kernel_(HOTOPS_FOR_ACTIVE_ISA(argmax_kernel)(spec.input.dtype)),
        out_dtype_(spec.out.dtype),
        loop_(plan_rows(spec)) {}

  void run(const ops::Argmax::Args& args) const {
    loop_.run({args.input, args.out}, [&](const Row& row) {
      write_index(row.data[1], out_dtype_, kernel_(row.data[0], row.length));
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  ArgmaxKernel kernel_;
  DType out_dtype_;
  RowLoop loop_;
};

const Registration<ops::Argmax, Argmax> registration(backend());

}  // namespace
}  // namespace hotops::cpu
