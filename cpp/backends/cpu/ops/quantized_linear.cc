#include "schemas/quantized_linear.h"
#include "backends/cpu/ops/linear_plans.h"
#include "backends/cpu/quantized/product.h"
#include "ops/block_checks.h"

namespace hotops::cpu {
namespace {

struct QuantizedLinear : QuantizedProduct {
  explicit QuantizedLinear(const ops::QuantizedLinear::Spec& spec)
      : QuantizedProduct(product_of(spec), ops::block_format(spec.format)) {}
  void run(const ops::QuantizedLinear::Args& args) const {
    QuantizedProduct::run(args.input, args.blocks, args.bias, nullptr, args.out);
  }
};

struct Packed : PackedProduct {
  explicit Packed(const ops::QuantizedLinear::Spec& spec)
      : PackedProduct(product_of(spec), form_of(spec.blocks)) {}
  void run(const ops::QuantizedLinear::Args& args) const {
    PackedProduct::run(args.input, args.blocks, args.bias, args.residual, args.out);
  }
};

const LinearRegistration<ops::QuantizedLinear, QuantizedLinear, Packed> registration;

}  // namespace
}  // namespace hotops::cpu
