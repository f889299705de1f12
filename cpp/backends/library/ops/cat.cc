#include "schemas/cat.h"

#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::Cat;

struct Recipe {
  static constexpr bool kTakesFloat64 = true;

  static void compose(Composer& composer, const Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.out);
    int64_t begin = 0;
    for (const Operand& item : spec.tensors) {
      if (item.empty()) continue;
      assign(composer[spec.out].sliced(axis, begin, item.shape[axis]), composer[item]);
      begin += item.shape[axis];
    }
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
