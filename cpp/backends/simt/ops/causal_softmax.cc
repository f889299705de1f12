#include "schemas/causal_softmax.h"
#include "backends/simt/backend.h"
#include "backends/simt/softmax/plan.h"

namespace hotops::simt {
namespace {

struct CausalSoftmax : SoftmaxPlan {
  explicit CausalSoftmax(const ops::CausalSoftmax::Spec& spec)
      : SoftmaxPlan(spec.out, spec.input, SoftmaxKind::kCausal) {}

  void run(const ops::CausalSoftmax::Args& args) const {
    SoftmaxPlan::run(args.out, args.input, args.stream);
  }
};

const DeviceRegistration<ops::CausalSoftmax, CausalSoftmax> registration;

}  // namespace
}  // namespace hotops::simt
