#include "schemas/fused_add_rms_norm.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/norm.h"
#include "backends/cpu/rows/row_loop.h"

namespace hotops::cpu {
namespace {

class FusedAddRmsNorm {
 public:
  explicit FusedAddRmsNorm(const ops::FusedAddRmsNorm::Spec& spec)
      : add_(HOTOPS_FOR_ACTIVE_ISA(residual_kernel)(spec.residual.dtype)),
        norm_(HOTOPS_FOR_ACTIVE_ISA(rms_norm_kernel)(spec.residual.dtype)),
        loop_(
            RowLoop::by_rows({{spec.input, Role::kUpdated, 1, spec.residual.dtype},
                              {spec.residual, Role::kUpdated},
                              {spec.weight, Role::kInput, 1, accumulation_dtype(spec.input.dtype)}},
                             0.3)) {}

  void run(const ops::FusedAddRmsNorm::Args& args) const {
    loop_.run({args.input, args.residual, args.weight}, [&](const Row& row) {
      add_(row.data[1], row.data[0], row.length);
      norm_(row.data[0], row.data[1], row.data[2], row.length, args.epsilon);
    });
  }
  bool is_long() const { return loop_.is_long(); }

 private:
  ResidualKernel add_;
  RmsNormKernel norm_;
  RowLoop loop_;
};

const Registration<ops::FusedAddRmsNorm, FusedAddRmsNorm> registration(backend());

}  // namespace
}  // namespace hotops::cpu
