#include "schemas/sigmoid.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/activation_plan.h"

namespace hotops::cpu {
namespace {

struct Sigmoid : ActivationPlan {
  explicit Sigmoid(const ops::Sigmoid::Spec& spec)
      : ActivationPlan(Activation::kSigmoid, spec.input, spec.out) {}
};

const Registration<ops::Sigmoid, Sigmoid> registration(backend());

}  // namespace
}  // namespace hotops::cpu
