#include "schemas/linear.h"

#include "backends/library/composition.h"
#include "backends/library/product.h"

namespace hotops::library {
namespace {

using Op = ops::Linear;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    multiply(product_of(spec), composer[spec.input], composer[spec.weight], composer[spec.bias],
             composer[spec.out]);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
