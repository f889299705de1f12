#include "schemas/log_softmax.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::LogSoftmax;

struct Recipe {
  // The largest probability is 1 over the sum of the exponentials, and never underflows.
  static void compose(Composer& composer, const Op::Spec& spec) {
    const int axis = ops::normalize_axis("dim", spec.dim, spec.input);
    const auto largest_number = [](const Value& x) {
      return row_max(select(equal(x, x), x, -INFINITY));
    };
    const Value x = widened(converted(rows_along(composer[spec.input], axis), spec.out.dtype));
    const Value likeliest = largest_number(softmax(x));
    const Value offset = select(0 < likeliest, logarithm(likeliest), NAN);
    assign(rows_along(composer[spec.out], axis), x - largest_number(x) + offset);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
