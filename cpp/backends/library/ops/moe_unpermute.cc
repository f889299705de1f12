#include "schemas/moe_unpermute.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::MoeUnpermute;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], rows = composer[spec.rows], out = composer[spec.out];
    if (rows.empty()) return fill(out, 0);
    const Index index = Index::into(input.shape[0], rows);
    const Words words = Words::of(rows);
    const Value otherwise = select(equal(words.low, -1) & equal(words.high, -1), 0,
                                   composer.constant(DType::kFloat32, NAN));
    const Value terms =
        select(index.is_valid.unsqueezed(2),
               gather(input, index.safe) * composer[spec.topk_weights].unsqueezed(2),
               otherwise.unsqueezed(2));
    assign(out, row_sum(terms.swapped(1, 2)).at(2, 0));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
