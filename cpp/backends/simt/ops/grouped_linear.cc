#include "ops/grouped_linear.h"

#include "backends/simt/backend.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/quantized/own_product.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

OwnProduct::Operands operands_of(const ops::GroupedLinear::Spec& spec) {
  return {spec.input, spec.weights, spec.bias, spec.offsets, ops::Epilogue(spec)};
}

// No BLAS can take its sizes from device memory, so every size runs in hotops' own kernels.
struct GroupedLinear : OwnProduct {
  static bool finishes(const ops::GroupedLinear::Spec& spec) {
    return OwnProduct::finishes(operands_of(spec));
  }

  explicit GroupedLinear(const ops::GroupedLinear::Spec& spec)
      : OwnProduct(operands_of(spec),
                   has_blocks(spec) ? ops::block_format(spec.format) : BlockFormat{}) {}

  void run(const ops::GroupedLinear::Args& args) const {
    OwnProduct::run({args.input, args.weights, args.bias, args.offsets, nullptr, args.out},
                    args.stream);
  }
};

const DeviceRegistration<ops::GroupedLinear, WithEpilogue<ops::GroupedLinear, GroupedLinear>>
    registration;

}  // namespace
}  // namespace hotops::simt::quantized
