#include "schemas/quantize.h"
#include "backends/simt/backend.h"
#include "backends/simt/quantized/conversion.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

struct Quantize : BlockConversion {
  explicit Quantize(const ops::Quantize::Spec& spec)
      : BlockConversion(to_blocks(spec.out, spec.input, ops::block_format(spec.format))) {}

  void run(const ops::Quantize::Args& args) const {
    BlockConversion::run(args.out, args.input, args.stream);
  }
};

const DeviceRegistration<ops::Quantize, Quantize> registration;

}  // namespace
}  // namespace hotops::simt::quantized
