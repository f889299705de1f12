#include "schemas/matmul.h"

#include "ops/checks.h"
#include "ops/make_product.h"

namespace hotops::ops {

void Matmul::check(const Spec& spec) {
  expect_length(spec.other, spec.other.rank() == 1 ? -1 : -2, spec.input.shape[-1], spec.input);
}

Product product_of(const Matmul::Spec& spec) {
  Operand a = spec.input, b = spec.other, out = spec.out;
  if (b.rank() == 1) {
    b = unsqueezed(b, 1);
    out = unsqueezed(out, out.rank());
  }
  if (a.rank() == 1) {
    a = unsqueezed(a, 0);
    out = unsqueezed(out, out.rank() - 1);
  }
  return make_product(a, b, Operand({"c"}, Layout{}), out);
}

}  // namespace hotops::ops
