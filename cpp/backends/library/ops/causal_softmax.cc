#include "schemas/causal_softmax.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::CausalSoftmax;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value x = composer[spec.input];
    const int64_t queries = x.shape[-2], keys = x.shape[-1];
    const Value last_seen = arange(composer, queries).unsqueezed(1) + (keys - queries);
    const Value is_visible = arange(composer, keys) <= last_seen;
    const Value chances = softmax(select(is_visible, x, -INFINITY));
    map_into(composer[spec.out], Primitive::kSelect,
             {is_visible, chances, composer.constant(DType::kFloat32, 0)});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
