#include "schemas/relu.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::Relu;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value x = widened(composer[spec.input]), zero = composer.constant(DType::kFloat32, 0);
    map_into(composer[spec.out], Primitive::kSelect, {x < zero, zero, x});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
