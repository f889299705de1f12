#include "schemas/fill.h"

#include "backends/device/conversion_on_host.h"
#include "backends/library/composition.h"
#include "backends/library/moves.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using Op = ops::Fill;

struct Recipe {
  static constexpr bool kTakesFloat64 = true;

  static bool is_on_device(const Operand& value) { return value && value.device != kHost; }

  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value out = composer[spec.out];
    if (is_on_device(spec.value)) return assign(out, composer[spec.value]);
    if (size_of(out.dtype) == 4) return fill(out.part(DType::kInt32), Scalar::of_run(0));
    const Value bits = composer.temporary(DType::kInt64, {});
    fill(bits.part(DType::kInt32, 0), Scalar::of_run(0));
    if (size_of(out.dtype) == 8) fill(bits.part(DType::kInt32, 1), Scalar::of_run(1));
    assign(out, bits.part(out.dtype));
  }

  static void run(const Op::Spec& spec, const Op::Args& args, const Submit& submit) {
    if (is_on_device(spec.value)) return submit({});
    const uint64_t bits = device::bits_as(spec.out.dtype, args.value, spec.value.dtype);
    submit({.numbers = {word_of(bits, 0), word_of(bits, 1)}});
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
