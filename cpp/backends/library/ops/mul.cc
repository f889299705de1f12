#include "schemas/mul.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::Mul;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value a = composer[spec.input], b = composer[spec.other], out = composer[spec.out];
    if (is_float(out.dtype) || takes_uniform(Primitive::kMul, out.dtype)) {
      return map_into(out, Primitive::kMul, {a, b});
    }
    if (size_of(out.dtype) == 8) return (Words::of(a) * Words::of(b)).store(out);
    assign(out, low_word(a) * low_word(b));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
