#include "schemas/add.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/ops/arithmetic_plan.h"

namespace hotops::cpu {
namespace {

struct Add : ArithmeticPlan {
  explicit Add(const ops::Add::Spec& spec)
      : ArithmeticPlan(HOTOPS_FOR_ACTIVE_ISA(add_kernel)(spec.out.dtype), spec) {}
  void run(const ops::Add::Args& args) const {
    ArithmeticPlan::run(args, {args.alpha.integer, args.alpha.real});
  }
};

const Registration<ops::Add, Add> registration(backend());

}  // namespace
}  // namespace hotops::cpu
