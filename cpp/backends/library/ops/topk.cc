#include "schemas/topk.h"

#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "backends/library/ranking.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::Topk;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const Value input = rows_along(composer[spec.input], axis),
                values = rows_along(composer[spec.values], axis);
    const Value x = dense(reshaped(input, {input.count() / input.shape[-1], input.shape[-1]}));
    const Ranking ranking(x, spec.largest);
    assign(values, reshaped(ranking.pick(x, spec.k), values.shape));
    assign(rows_along(composer[spec.indices], axis),
           reshaped(ranking.columns(spec.k), values.shape));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
