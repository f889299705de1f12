#include "schemas/rms_norm.h"
#include "backends/simt/backend.h"
#include "backends/simt/norm/plan.h"

namespace hotops::simt {
namespace {

struct RmsNorm : NormPlan {
  explicit RmsNorm(const ops::RmsNorm::Spec& spec)
      : NormPlan({spec.out, spec.input, ops::kAbsent, spec.weight, ops::kAbsent}, false) {}

  void run(const ops::RmsNorm::Args& args) const {
    NormPlan::run({args.out, args.input, nullptr, args.weight, nullptr}, args.eps, args.stream);
  }
};

const DeviceRegistration<ops::RmsNorm, RmsNorm> registration;

}  // namespace
}  // namespace hotops::simt
