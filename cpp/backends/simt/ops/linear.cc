#include "schemas/linear.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/product/product.h"
#include "backends/simt/quantized/own_product.h"

namespace hotops::simt {
namespace {

using quantized::OwnProduct;

OwnProduct::Operands operands_of(const ops::Linear::Spec& spec) {
  return {spec.input, spec.weight, spec.bias, ops::kAbsent, ops::Epilogue(spec)};
}

template <int kImplementation>
class Linear {
 public:
  // With few rows the product waits for memory, and BLAS would need a second launch.
  static bool finishes(const ops::Linear::Spec& spec) {
    const int64_t rows = spec.out.shape.first(spec.out.rank() - 1).count();
    return rows <= quantized::kLeastRows && spec.weight.is_packed() &&
           spec.weight.shape[1] % quantized::kPieceValues == 0 &&
           OwnProduct::is_pipelined(operands_of(spec));
  }

  explicit Linear(const ops::Linear::Spec& spec) {
    if (ops::Epilogue(spec).is_needed()) {
      own_.emplace(operands_of(spec), ops::BlockFormat{});
    } else {
      product_.emplace(product::libraries()[kImplementation], problem_of(spec));
    }
  }

  void run(const ops::Linear::Args& args) const {
    if (own_) {
      own_->run({args.input, args.weight, args.bias, nullptr, args.residual, args.out},
                args.stream);
    } else {
      product_->run({args.input, args.weight, args.bias, args.out, 1, 1, args.stream});
    }
  }

  std::string_view name() const { return own_ ? own_->name() : std::string_view(); }

 private:
  static product::Problem problem_of(const ops::Linear::Spec& spec) {
    product::Problem problem(product_of(spec), {&spec.input, &spec.weight, &spec.bias, &spec.out});
    problem.beta_is_one = true;
    return problem;
  }

  std::optional<product::Product> product_;
  std::optional<OwnProduct> own_;
};

template <int kImplementation>
using Whole = WithEpilogue<ops::Linear, Linear<kImplementation>>;
const product::Registration<ops::Linear, Whole> registration;

}  // namespace
}  // namespace hotops::simt
