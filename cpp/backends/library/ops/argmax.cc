#include "schemas/argmax.h"

#include "backends/library/arithmetic.h"
#include "backends/library/composition.h"
#include "backends/library/words.h"
#include "ops/checks.h"

namespace hotops::library {
namespace {

using Op = ops::Argmax;

Value is_peak(const Value& x) { return equal(x, row_max(x)); }

// Words that rank as the numbers do, the high one with its sign.
Words ranks_of_doubles(const Words& bits) {
  constexpr int32_t kInfinity = 0x7ff00000;
  const Value size = select(bits.high < 0, bits.high ^ INT32_MIN, bits.high);
  const Value low_is_zero = equal(bits.low, 0);
  const Value is_nan = select(low_is_zero, kInfinity, kInfinity - 1) < size;
  const Value is_negative = (bits.high < 0) & (select(low_is_zero, 0, -1) < size);
  return {select(is_nan, 0, select(is_negative, -1 - bits.low, bits.low)),
          select(is_nan, INT32_MAX, select(is_negative, -1 - size, size))};
}

// The first place that has the highest rank is the one with the largest of these.
Value claims_of(const Value& rows, const Value& claim) {
  if (is_float(rows.dtype) && rows.dtype != DType::kFloat64) {
    const Value x = widened(rows), is_number = equal(x, x);
    const Value has_no_nan = equal(row_max(select(is_number, 0, 1)), 0);
    return select(is_number, select(has_no_nan & is_peak(select(is_number, x, 0)), claim, 0),
                  claim);
  }
  const bool is_signed = has_sign(rows.dtype);
  const auto ranked = [&](const Value& word) { return is_signed ? word : unsigned_order(word); };
  if (size_of(rows.dtype) < 8) return select(is_peak(ranked(low_word(rows))), claim, 0);
  const Words words = is_float(rows.dtype) ? ranks_of_doubles(Words::of(rows)) : Words::of(rows);
  const Value leads = is_peak(ranked(words.high));
  return select(leads & is_peak(select(leads, unsigned_order(words.low), INT32_MIN)), claim, 0);
}

struct Recipe {
  static constexpr bool kTakesFloat64 = true;

  static void compose(Composer& composer, const Op::Spec& spec) {
    const Value out = composer[spec.out];
    Value x = composer[spec.input];
    if (spec.dim && x.rank() > 0) {
      for (int axis = ops::normalize_axis("dim", *spec.dim, spec.input) + 1; axis < x.rank();
           ++axis) {
        x = x.swapped(axis - 1, axis);
      }
    }
    const int64_t length = x.count() / out.count();
    const Value claim = length - arange(composer, length);
    const Value winners = length - row_max(claims_of(reshaped(x, {out.count(), length}), claim));
    assign(out, reshaped(winners, out.shape));
  }
};

const Composed<Op, Recipe> registration;

}  // namespace
}  // namespace hotops::library
