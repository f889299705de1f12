#include "schemas/relu.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::Relu;

struct Recipe {
  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value input = composer[spec.input], out = composer[spec.out];
    if (is_float(out.dtype)) {
      const Value x = widened(input), zero = composer.constant(DType::kFloat32, 0);
      return map_into(out, Primitive::kSelect, {x < zero, zero, x});
    }
    if (out.dtype < DType::kInt8) return assign(out, input);
    if (size_of(out.dtype) < 8) return assign(out, maximum(low_word(input), 0));
    const Words words = Words::of(input);
    const Value is_negative = words.high < 0;
    Words{select(is_negative, 0, words.low), select(is_negative, 0, words.high)}.store(out);
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
