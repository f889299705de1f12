#include "schemas/gemm.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/product/product.h"

namespace hotops::cpu {
namespace {

template <class Product>
struct Gemm : Product {
  explicit Gemm(const ops::Gemm::Spec& spec) : Product(product_of(spec)) {}
  void run(const ops::Gemm::Args& args) const {
    Product::run(args.a, args.b, args.c, args.out, args.alpha, args.beta);
  }
};

const Registration<ops::Gemm, Gemm<TunedProduct>> tuned(backend());
const Registration<ops::Gemm, Gemm<ReferenceProduct>> reference(backend(), 1);

}  // namespace
}  // namespace hotops::cpu
