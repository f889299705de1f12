#include "schemas/matmul.h"
#include "backends/simt/product/product.h"

namespace hotops::simt {
namespace {

template <int kImplementation>
struct Matmul : product::Product {
  explicit Matmul(const ops::Matmul::Spec& spec)
      : Product(product::libraries()[kImplementation],
                {product_of(spec), {&spec.input, &spec.other, nullptr, &spec.out}}) {}

  void run(const ops::Matmul::Args& args) const {
    Product::run({args.input, args.other, nullptr, args.out, 1, 0, args.stream});
  }
};

const product::Registration<ops::Matmul, Matmul> registration;

}  // namespace
}  // namespace hotops::simt
