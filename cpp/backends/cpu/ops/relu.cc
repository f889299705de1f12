#include "schemas/relu.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/activation_plan.h"

namespace hotops::cpu {
namespace {

struct Relu : ActivationPlan {
  explicit Relu(const ops::Relu::Spec& spec)
      : ActivationPlan(Activation::kRelu, spec.input, spec.out) {}
};

const Registration<ops::Relu, Relu> registration(backend());

}  // namespace
}  // namespace hotops::cpu
