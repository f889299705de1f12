#include "schemas/gemm.h"
#include "backends/simt/product/product.h"

namespace hotops::simt {
namespace {

template <int kImplementation>
class Gemm {
 public:
  explicit Gemm(const ops::Gemm::Spec& spec)
      : Gemm(product::Problem(product_of(spec), {&spec.a, &spec.b, &spec.c, &spec.out})) {}

  // With an alpha of 0 the factors are not read, so a NaN in them does not spread.
  void run(const ops::Gemm::Args& args) const {
    (args.alpha != 0 ? whole_ : second_term_)
        .run({args.a, args.b, args.c, args.out, args.alpha, args.beta, args.stream});
  }

 private:
  explicit Gemm(const product::Problem& problem)
      : whole_(product::libraries()[kImplementation], problem),
        second_term_(product::libraries()[kImplementation], without_terms(problem)) {}

  static product::Problem without_terms(product::Problem problem) {
    problem.k.length = 0;
    return problem;
  }

  product::Product whole_, second_term_;
};

const product::Registration<ops::Gemm, Gemm> registration;

}  // namespace
}  // namespace hotops::simt
