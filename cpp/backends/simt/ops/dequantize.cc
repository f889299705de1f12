#include "schemas/dequantize.h"
#include "backends/simt/backend.h"
#include "backends/simt/quantized/conversion.h"
#include "backends/simt/quantized/dense_rows.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

class Dequantize {
 public:
  explicit Dequantize(const ops::Dequantize::Spec& spec)
      : blocks_(spec.blocks, ops::block_format(spec.format)),
        conversion_(BlockConversion::to_values(blocks_.layout(), spec.out,
                                               ops::block_format(spec.format))) {}

  void run(const ops::Dequantize::Args& args) const {
    const DenseRows::Held blocks(blocks_, args.blocks, args.stream);
    conversion_.run(blocks.data(), args.out, args.stream);
  }

 private:
  DenseRows blocks_;
  BlockConversion conversion_;
};

const DeviceRegistration<ops::Dequantize, Dequantize> registration;

}  // namespace
}  // namespace hotops::simt::quantized
