#include "schemas/fused_add_rms_norm.h"

#include <optional>

#include "backends/device/transfer.h"
#include "backends/device/workspace.h"
#include "backends/simt/backend.h"
#include "backends/simt/norm/plan.h"

namespace hotops::simt {
namespace {

// Beside a wider residual, the norm works on a copy of the input that is as wide.
class FusedAddRmsNorm {
 public:
  explicit FusedAddRmsNorm(const ops::FusedAddRmsNorm::Spec& spec) {
    Operand input = spec.input;
    if (input.dtype != spec.residual.dtype) {
      input.describe_new(spec.residual.dtype, spec.input.shape);
      copy_bytes_ = input.extent.end;
      widen_.emplace(input, spec.input);
      narrow_.emplace(spec.input, input);
    }
    norm_.emplace(NormPlan::Operands{input, input, spec.residual, spec.weight, ops::kAbsent},
                  false);
  }

  void run(const ops::FusedAddRmsNorm::Args& args) const {
    const Workspace copy(copy_bytes_, args.stream);
    void* const input = widen_ ? copy.data() : args.input;
    if (widen_) widen_->run(input, args.input, args.stream);
    norm_->run({input, input, args.residual, args.weight, nullptr}, args.epsilon, args.stream);
    if (narrow_) narrow_->run(args.input, input, args.stream);
  }

 private:
  std::optional<NormPlan> norm_;
  std::optional<Transfer> widen_, narrow_;
  int64_t copy_bytes_ = 0;
};

const DeviceRegistration<ops::FusedAddRmsNorm, FusedAddRmsNorm> registration;

}  // namespace
}  // namespace hotops::simt
