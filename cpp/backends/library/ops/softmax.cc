#include "schemas/softmax.h"

#include "backends/library/calls.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::Softmax;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const auto rows_of = [&](const Value& x) {
      return x.rank() == 0 ? x.unsqueezed(0) : x.swapped(axis, -1);
    };
    along_rows(rows_of(composer[spec.out]), Primitive::kSoftmax,
               converted(rows_of(composer[spec.input]), spec.out.dtype));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
