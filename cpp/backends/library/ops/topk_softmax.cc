#include "schemas/topk_softmax.h"

#include "backends/library/composition.h"
#include "backends/library/ranking.h"
#include "backends/library/routing.h"

namespace hotops::library {
namespace {

using Op = ops::TopkSoftmax;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value logits = widened(composer[spec.gating_output]), chances = softmax(logits);
    const int64_t k = spec.topk_weights.shape[1];
    const Ranking ranking(spec.bias ? chances + composer[spec.bias] : logits, true);
    const Value weights = ranking.pick(chances, k);
    store_choices(spec, ranking.columns(k), composer[spec.topk_indices]);
    assign(composer[spec.topk_weights], spec.renormalize ? renormalized(weights) : weights);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
