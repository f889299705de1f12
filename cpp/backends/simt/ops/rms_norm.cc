#include "schemas/rms_norm.h"
#include "backends/simt/backend.h"
#include "backends/simt/norm/plan.h"

namespace hotops::simt {
namespace {

class RmsNorm {
 public:
  explicit RmsNorm(const ops::RmsNorm::Spec& spec)
      : norm_({&spec.out, &spec.input, nullptr, &spec.weight, nullptr}, false) {}

  void run(const ops::RmsNorm::Args& args) const {
    norm_.run({args.out, args.input, nullptr, args.weight, nullptr}, args.eps, args.stream);
  }

 private:
  NormPlan norm_;
};

const DeviceRegistration<ops::RmsNorm, RmsNorm> registration;

}  // namespace
}  // namespace hotops::simt
