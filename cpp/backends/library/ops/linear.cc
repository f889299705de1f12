#include "schemas/linear.h"

#include "backends/library/composition.h"
#include "backends/library/epilogue.h"
#include "backends/library/product.h"

namespace hotops::library {
namespace {

using Op = ops::Linear;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], weight = composer[spec.weight];
    const Value bias = composer[spec.bias], out = composer[spec.out];
    const ops::Epilogue epilogue(spec);
    if (!epilogue.is_needed()) return multiply(product_of(spec), input, weight, bias, out);
    Operand layout = epilogue.sums();
    const Value sums = composer.temporary(layout.dtype, layout.shape);
    multiply(product_of(ops::without_epilogue(spec, layout)), input, weight, bias, sums);
    finish(epilogue, sums);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
