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
    along_rows(rows_along(composer[spec.out], axis), Primitive::kSoftmax,
               converted(rows_along(composer[spec.input], axis), spec.out.dtype));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
