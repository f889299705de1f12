#include "schemas/quantized_linear.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/quantized/blas_product.h"
#include "backends/simt/quantized/own_product.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

// Up to here, multiplying without BLAS costs less than writing the weight out and reading it back.
constexpr int64_t kMostOwnRows = 16;

class QuantizedLinear {
 public:
  explicit QuantizedLinear(const ops::QuantizedLinear::Spec& spec) {
    const BlockFormat format = ops::block_format(spec.format);
    const int64_t rows = spec.out.shape.first(spec.out.rank() - 1).count();
    if (rows > kMostOwnRows && !spec.blocks.empty()) {
      blas_.emplace(spec.input, spec.blocks, spec.bias, spec.out, format);
    } else {
      own_.emplace(OwnProduct::Operands{spec.input, spec.blocks, spec.bias, ops::kAbsent, spec.out},
                   format);
    }
  }

  void run(const ops::QuantizedLinear::Args& args) const {
    if (blas_) return blas_->run(args.input, args.blocks, args.bias, args.out, args.stream);
    own_->run({args.input, args.blocks, args.bias, nullptr, args.out}, args.stream);
  }

 private:
  std::optional<BlasProduct> blas_;
  std::optional<OwnProduct> own_;
};

const DeviceRegistration<ops::QuantizedLinear, WithEpilogue<ops::QuantizedLinear, QuantizedLinear>>
    registration;

}  // namespace
}  // namespace hotops::simt::quantized
