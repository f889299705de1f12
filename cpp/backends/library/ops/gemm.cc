#include "schemas/gemm.h"

#include "backends/library/composition.h"
#include "backends/library/product.h"

namespace hotops::library {
namespace {

using Op = ops::Gemm;

struct Recipe {
  enum Flag { kHasProduct = 1, kHasC = 2, kIsScaled = 4 };

  static void compose(Composer& composer, const Op::Spec& spec, int flags) {
    Terms terms{(flags & kHasProduct) != 0, (flags & kHasC) != 0, {}, Scalar::of_run(1)};
    if (flags & kIsScaled) terms.alpha = Scalar::of_run(0);
    multiply(product_of(spec), composer[spec.a], composer[spec.b], composer[spec.c],
             composer[spec.out], terms);
  }

  static void run(const Op::Spec&, const Op::Args& args, const Submit& submit) {
    const int flags = (args.alpha != 0 ? kHasProduct : 0) | (args.beta != 0 ? kHasC : 0) |
                      (args.alpha != 1 ? kIsScaled : 0);
    submit({flags, {args.alpha, args.beta}});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
