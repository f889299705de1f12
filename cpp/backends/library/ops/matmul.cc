#include "schemas/matmul.h"

#include "backends/library/composition.h"
#include "backends/library/product.h"

namespace hotops::library {
namespace {

using Op = ops::Matmul;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    multiply(product_of(spec), composer[spec.input], composer[spec.other], {}, composer[spec.out]);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
