#include "schemas/silu.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/activation_plan.h"

namespace hotops::cpu {
namespace {

struct Silu : ActivationPlan {
  explicit Silu(const ops::Silu::Spec& spec)
      : ActivationPlan(Activation::kSilu, spec.input, spec.out) {}
};

const Registration<ops::Silu, Silu> registration(backend());

}  // namespace
}  // namespace hotops::cpu
