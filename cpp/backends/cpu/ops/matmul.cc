#include "schemas/matmul.h"
#include "backends/cpu/backend.h"
#include "backends/cpu/product/product.h"

namespace hotops::cpu {
namespace {

struct Matmul : TunedProduct {
  explicit Matmul(const ops::Matmul::Spec& spec) : TunedProduct(product_of(spec)) {}
  void run(const ops::Matmul::Args& args) const {
    TunedProduct::run(args.input, args.other, nullptr, args.out, 1, 0);
  }
};

const Registration<ops::Matmul, Matmul> registration(backend());

}  // namespace
}  // namespace hotops::cpu
