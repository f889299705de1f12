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

struct Packed : PackedProduct {
  explicit Packed(const ops::Linear::Spec& spec)
      : PackedProduct(product_of(spec), form_of(spec.weight)) {}
  void run(const ops::Linear::Args& args) const {
    PackedProduct::run(args.input, args.weight, args.bias, args.residual, args.out);
  }
};

const LinearRegistration<ops::Linear, Linear, Packed> registration;

}  // namespace
}  // namespace hotops::cpu
