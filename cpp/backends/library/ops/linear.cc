#include "schemas/linear.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/product.h"
#include "ops/epilogue.h"

namespace hotops::library {
namespace {

using Op = ops::Linear;

Value gated(const Value& sums, ops::Gate gate) {
  if (gate == ops::Gate::kNone) return sums;
  const int64_t columns = sums.shape[-1] / 2;
  const Primitive activation = gate == ops::Gate::kSilu   ? Primitive::kSilu
                               : gate == ops::Gate::kGelu ? Primitive::kGelu
                                                          : Primitive::kGeluTanh;
  return map(DType::kFloat32, activation, {sums.sliced(-1, 0, columns)}) *
         sums.sliced(-1, columns, columns);
}

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], weight = composer[spec.weight];
    const Value bias = composer[spec.bias], out = composer[spec.out];
    const ops::Epilogue epilogue(spec);
    if (!epilogue.is_needed()) return multiply(product_of(spec), input, weight, bias, out);
    Operand layout = epilogue.sums();
    const Value sums = composer.temporary(layout.dtype, layout.shape);
    multiply(product_of(ops::without_epilogue(spec, layout)), input, weight, bias, sums);
    const Value result = gated(sums, epilogue.gate);
    assign(out, spec.residual ? result + composer[spec.residual] : result);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
