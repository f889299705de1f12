#include "schemas/causal_softmax.h"
#include "backends/simt/backend.h"
#include "backends/simt/softmax/plan.h"

namespace hotops::simt {
namespace {

class CausalSoftmax {
 public:
  explicit CausalSoftmax(const ops::CausalSoftmax::Spec& spec)
      : softmax_(spec.out, spec.input, true) {}

  void run(const ops::CausalSoftmax::Args& args) const {
    softmax_.run(args.out, args.input, args.stream);
  }

 private:
  SoftmaxPlan softmax_;
};

const DeviceRegistration<ops::CausalSoftmax, CausalSoftmax> registration;

}  // namespace
}  // namespace hotops::simt
