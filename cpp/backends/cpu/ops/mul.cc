#include "schemas/mul.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/arithmetic_plan.h"

namespace hotops::cpu {
namespace {

struct Mul : ArithmeticPlan {
  explicit Mul(const ops::Mul::Spec& spec)
      : ArithmeticPlan(HOTOPS_FOR_ACTIVE_ISA(mul_kernel)(spec.out.dtype), spec) {}
};

const Registration<ops::Mul, Mul> registration(backend());

}  // namespace
}  // namespace hotops::cpu
