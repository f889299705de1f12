#include "schemas/quantized_linear.h"
#include "backends/simt/backend.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/quantized/blas_product.h"
#include "backends/simt/quantized/own_product.h"
#include "ops/block_checks.h"

namespace hotops::simt::quantized {
namespace {

// Up to here, plain arithmetic costs less than writing the weight out and reading it back.
constexpr int64_t kMostOwnRows = 16;

OwnProduct::Operands operands_of(const ops::QuantizedLinear::Spec& spec) {
  return {spec.input, spec.blocks, spec.bias, ops::kAbsent, ops::Epilogue(spec)};
}

bool takes_blas(const ops::QuantizedLinear::Spec& spec) {
  const int64_t rows = spec.out.shape.first(spec.out.rank() - 1).count();
  return rows > kMostOwnRows && !spec.blocks.empty() &&
         !OwnProduct::is_pipelined(operands_of(spec));
}

class QuantizedLinear {
 public:
  static bool finishes(const ops::QuantizedLinear::Spec& spec) {
    return !takes_blas(spec) && OwnProduct::finishes(operands_of(spec));
  }

  explicit QuantizedLinear(const ops::QuantizedLinear::Spec& spec) {
    const BlockFormat format = ops::block_format(spec.format);
    if (takes_blas(spec)) {
      blas_.emplace(spec.input, spec.blocks, spec.bias, spec.out, format);
    } else {
      own_.emplace(operands_of(spec), format);
    }
  }

  void run(const ops::QuantizedLinear::Args& args) const {
    if (blas_) return blas_->run(args.input, args.blocks, args.bias, args.out, args.stream);
    own_->run({args.input, args.blocks, args.bias, nullptr, args.residual, args.out}, args.stream);
  }

  std::string_view name() const { return blas_ ? "dequantized_blas" : own_->name(); }

 private:
  std::optional<BlasProduct> blas_;
  std::optional<OwnProduct> own_;
};

const DeviceRegistration<ops::QuantizedLinear, WithEpilogue<ops::QuantizedLinear, QuantizedLinear>>
    registration;

}  // namespace
}  // namespace hotops::simt::quantized
