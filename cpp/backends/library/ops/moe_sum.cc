#include "schemas/moe_sum.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"

namespace hotops::library {
namespace {

using Op = ops::MoeSum;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], out = composer[spec.out];
    if (input.empty()) return fill(out, 0);
    assign(out, row_sum(input.swapped(1, 2)).at(2, 0));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
