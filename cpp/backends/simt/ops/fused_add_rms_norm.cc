#include "schemas/fused_add_rms_norm.h"
#include "backends/simt/backend.h"
#include "backends/simt/norm/plan.h"

namespace hotops::simt {
namespace {

struct FusedAddRmsNorm : NormPlan {
  explicit FusedAddRmsNorm(const ops::FusedAddRmsNorm::Spec& spec)
      : NormPlan({&spec.input, &spec.input, &spec.residual, &spec.weight, nullptr}, false) {}

  void run(const ops::FusedAddRmsNorm::Args& args) const {
    NormPlan::run({args.input, args.input, args.residual, args.weight, nullptr}, args.epsilon,
                  args.stream);
  }
};

const DeviceRegistration<ops::FusedAddRmsNorm, FusedAddRmsNorm> registration;

}  // namespace
}  // namespace hotops::simt
