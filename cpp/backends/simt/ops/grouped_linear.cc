#include "ops/grouped_linear.h"

#include "backends/simt/backend.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/quantized/own_product.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

// No BLAS can take its sizes from device memory, so every size runs in hotops' own kernels.
struct GroupedLinear : OwnProduct {
  explicit GroupedLinear(const ops::GroupedLinear::Spec& spec)
      : OwnProduct({spec.input, spec.weights, ops::kAbsent, spec.offsets, spec.out},
                   has_blocks(spec) ? ops::block_format(spec.format) : BlockFormat{}) {
    if (spec.bias) fail(ErrorKind::kNotImplemented, "'bias' is given, expected None on a GPU");
  }

  void run(const ops::GroupedLinear::Args& args) const {
    OwnProduct::run({args.input, args.weights, nullptr, args.offsets, args.out}, args.stream);
  }
};

const DeviceRegistration<ops::GroupedLinear, WithEpilogue<ops::GroupedLinear, GroupedLinear>>
    registration;

}  // namespace
}  // namespace hotops::simt::quantized
