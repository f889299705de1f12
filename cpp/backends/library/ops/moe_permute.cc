#include "schemas/moe_permute.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/segments.h"
#include "backends/library/tables.h"

namespace hotops::library {
namespace {

using Op = ops::MoePermute;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value choices = composer[spec.topk_indices], out = composer[spec.out];
    if (choices.empty()) return fill(composer[spec.offsets], 0);
    const int64_t count = choices.count();
    expect_countable(spec.experts);
    const Index index = Index::into(spec.experts, reshaped(choices, {count}));
    const Value experts = select(index.is_valid, index.safe, spec.experts);
    const Value order = sort_rows(0 - widened(experts.unsqueezed(0))).order.at(0, 0);
    const Value offsets = count_below(experts, arange(composer, spec.experts + 1));

    const Value places = arange(composer, count), rows = composer.temporary(DType::kInt32, {count});
    put_rows(rows.unsqueezed(1), order, places.unsqueezed(1));
    if (!out.empty()) {
      map_into(out, Primitive::kSelect,
               {(places < offsets.at(0, spec.experts)).unsqueezed(1),
                gather(composer[spec.input], order / choices.shape[1]),
                filled(composer, out.dtype, {}, 0)});
    }
    assign(composer[spec.offsets], offsets);
    assign(composer[spec.rows], reshaped(select(index.is_valid, rows, -1), choices.shape));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
