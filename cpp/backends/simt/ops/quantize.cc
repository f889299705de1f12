#include "schemas/quantize.h"
#include "backends/simt/backend.h"
#include "backends/simt/quantized/conversion.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

class Quantize {
 public:
  explicit Quantize(const ops::Quantize::Spec& spec)
      : conversion_(
            BlockConversion::to_blocks(spec.out, spec.input, ops::block_format(spec.format))) {}

  void run(const ops::Quantize::Args& args) const {
    conversion_.run(args.out, args.input, args.stream);
  }

 private:
  BlockConversion conversion_;
};

const DeviceRegistration<ops::Quantize, Quantize> registration;

}  // namespace
}  // namespace hotops::simt::quantized
