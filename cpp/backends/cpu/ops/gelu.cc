#include "schemas/gelu.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/activation_plan.h"

namespace hotops::cpu {
namespace {

struct Gelu : ActivationPlan {
  explicit Gelu(const ops::Gelu::Spec& spec)
      : ActivationPlan(spec.approximate == "tanh" ? Activation::kGeluTanh : Activation::kGelu,
                       spec.input, spec.out) {}
};

const Registration<ops::Gelu, Gelu> registration(backend());

}  // namespace
}  // namespace hotops::cpu
