#include "schemas/add.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::Add;

struct Recipe {
  enum Variant { kPlain, kScaledIntegers };

  static void compose(Composer& composer, const Op::Spec& spec, int variant) {
    const Value a = composer[spec.input], b = composer[spec.other], out = composer[spec.out];
    if (is_float(out.dtype)) return map_into(out, Primitive::kAdd, {a, b}, {Scalar::of_run(0)});
    if (variant == kPlain && takes_uniform(Primitive::kAdd, out.dtype)) {
      return map_into(out, Primitive::kAdd, {a, b}, {1});
    }
    const auto alpha = [&](int word) {
      return composer.constant(DType::kInt32, Scalar::of_run(word));
    };
    if (size_of(out.dtype) == 8) {
      const Words term =
          variant == kPlain ? Words::of(b) : Words::of(b) * Words{alpha(0), alpha(1)};
      return (Words::of(a) + term).store(out);
    }
    assign(out, low_word(a) + (variant == kPlain ? low_word(b) : low_word(b) * alpha(0)));
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    if (is_float(spec.out.dtype)) return submit({kPlain, {args.alpha.real}});
    const auto alpha = static_cast<uint64_t>(args.alpha.integer);
    submit({alpha == 1 ? kPlain : kScaledIntegers, {word_of(alpha, 0), word_of(alpha, 1)}});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
