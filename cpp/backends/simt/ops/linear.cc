#include "schemas/linear.h"
#include "backends/simt/ops/with_epilogue.h"
#include "backends/simt/product/product.h"

namespace hotops::simt {
namespace {

template <int kImplementation>
class Linear {
 public:
  explicit Linear(const ops::Linear::Spec& spec)
      : product_(product::libraries()[kImplementation], problem_of(spec)) {}

  void run(const ops::Linear::Args& args) const {
    product_.run({args.input, args.weight, args.bias, args.out, 1, 1, args.stream});
  }

 private:
  static product::Problem problem_of(const ops::Linear::Spec& spec) {
    product::Problem problem(product_of(spec), {&spec.input, &spec.weight, &spec.bias, &spec.out});
    problem.beta_is_one = true;
    return problem;
  }

  product::Product product_;
};

template <int kImplementation>
using Whole = WithEpilogue<ops::Linear, Linear<kImplementation>>;
const product::Registration<ops::Linear, Whole> registration;

}  // namespace
}  // namespace hotops::simt
