#include "schemas/quantized_linear.h"
#include "backends/cpu/ops/linear_plans.h"

namespace hotops::cpu {
namespace {

struct QuantizedLinear : packed::Driver {
  explicit QuantizedLinear(const ops::QuantizedLinear::Spec& spec)
      : Driver(driver_for(product_of(spec), spec.blocks, spec.format)) {}
  void run(const ops::QuantizedLinear::Args& args) const {
    Driver::run(args.input, args.blocks, args.bias, args.residual, args.out);
  }
};

const Registration<ops::QuantizedLinear, QuantizedLinear> registration(backend());

}  // namespace
}  // namespace hotops::cpu
