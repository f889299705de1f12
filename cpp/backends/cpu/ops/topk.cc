#include "backends/cpu/kernels/topk.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/rows/row_loop.h"
#include "ops/checks.h"
#include "ops/views.h"
#include "schemas/topk.h"

namespace hotops::cpu {
namespace {

class Topk {
 public:
  explicit Topk(const ops::Topk::Spec& spec)
      : Topk(spec, ops::normalize_axis("dim", spec.dim, spec.input)) {}

  void run(const ops::Topk::Args& args) const {
    loop_.run({args.input, args.values, args.indices}, [&](const Row& row) {
      kernel_(search_, row.data[1], static_cast<int64_t*>(row.data[2]), row.data[0], row.scratch);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  Topk(const ops::Topk::Spec& spec, int axis)
      : search_{ops::with_axis_last(spec.input, axis).shape[-1], spec.k, spec.input.dtype,
                spec.largest},
        kernel_(HOTOPS_FOR_ACTIVE_ISA(topk_kernel)(spec.input.dtype)),
        loop_(RowLoop::by_rows(
            {{ops::with_axis_last(spec.input, axis)},
             {ops::with_axis_last(spec.values, axis), Role::kOutput},
             {ops::with_axis_last(spec.indices, axis), Role::kOutput, 1, DType::kInt64}},
            0.15 + 80.0 * (spec.k + 2) / greater(search_.length, 1), search_.scratch_bytes())) {}

  TopkSearch search_;
  TopkKernel kernel_;
  RowLoop loop_;
};

const Registration<ops::Topk, Topk> registration(backend());

}  // namespace
}  // namespace hotops::cpu
