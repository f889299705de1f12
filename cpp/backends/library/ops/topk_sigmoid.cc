#include "schemas/topk_sigmoid.h"

#include "backends/library/composition.h"
#include "backends/library/ranking.h"
#include "backends/library/routing.h"

namespace hotops::library {
namespace {

using Op = ops::TopkSigmoid;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value logits = widened(composer[spec.gating_output]);
    const Value scores = map(DType::kFloat32, Primitive::kSigmoid, {logits});
    const Value bias = composer[spec.e_score_correction_bias];
    const int64_t k = spec.topk_weights.shape[1];
    const Ranking ranking(bias ? scores + bias : logits, true);
    const Value weights = ranking.pick(scores, k);
    store_choices(spec, ranking.columns(k), composer[spec.topk_ids]);
    assign(composer[spec.topk_weights],
           (spec.renormalize ? renormalized(weights) : weights) * Scalar::of_run(0));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
