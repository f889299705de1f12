#include "schemas/gemm.h"

#include "ops/checks.h"
#include "ops/make_product.h"

namespace hotops::ops {

void Gemm::check(const Spec& spec) {
  expect_length(spec.b, spec.trans_b ? -1 : -2, spec.a.shape[spec.trans_a ? -2 : -1], spec.a);
  expect_broadcasts_to(spec.c, shape_of_out(spec));
}

Product product_of(const Gemm::Spec& spec) {
  if (!spec.trans_a && !spec.trans_b) return make_product(spec.a, spec.b, spec.c, spec.out);
  return make_product(spec.trans_a ? with_last_two_swapped(spec.a) : spec.a,
                      spec.trans_b ? with_last_two_swapped(spec.b) : spec.b, spec.c, spec.out);
}

}  // namespace hotops::ops
