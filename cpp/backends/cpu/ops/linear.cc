#include "schemas/linear.h"
#include "backends/cpu/ops/linear_plans.h"
#include "backends/cpu/product/product.h"

namespace hotops::cpu {
namespace {

struct Linear : TunedProduct {
  explicit Linear(const ops::Linear::Spec& spec) : TunedProduct(product_of(spec)) {}
  void run(const ops::Linear::Args& args) const {
    TunedProduct::run(args.input, args.weight, args.bias, args.out, 1, 1);
  }
};

const LinearRegistration<ops::Linear, Linear> registration;

}  // namespace
}  // namespace hotops::cpu
