#include "backends/library/moves.h"

#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using enum DType;

bool is_missing(DType to, DType from) {
  if (from == kFloat64) return is_integer(to);
  if (!is_integer(from) || !is_float(to) || size_of(from) < 4) return false;
  return from == kUInt64 || to == kFloat64 || to == kBFloat16;
}

void cast(const Value& to, const Value& from) { map_into(to, Primitive::kCast, {from}); }

// By the bits, which no setting of the device flushes to zero.
void to_bool(const Value& to, const Value& from) {
  const int bytes = size_of(from.dtype);
  // Doubling drops a float's sign.
  const int shift = !is_float(from.dtype) ? 1 : bytes == 2 ? 1 << 17 : 2;
  const Value top =
      bytes == 8 ? Words::of(from).high : low_word(bytes == 2 ? from.part(kInt16) : from);
  Value is_zero = equal(top * shift, 0);
  if (bytes == 8) is_zero = is_zero & equal(low_word(from), 0);
  assign(to, select(is_zero, 0, 1).part(kBool));
}

// With 12 bits of fraction and one more for any that were dropped. float32 holds that exactly, and
// it rounds to 16 bits as the whole would.
Value shortened(const Value& doubles) {
  const Value result = doubles.composer->temporary(kFloat64, doubles.shape);
  const Value is_exact = equal(low_word(doubles), 0) & equal(low_word(doubles.part(kUInt8, 4)), 0);
  assign(result, doubles);
  fill(result.part(kInt32), 0);
  assign(result.part(kInt8, 4), select(is_exact, 0, 0x80).part(kInt8));
  return result;
}

void to_float(const Value& to, Value from) {
  if (from.dtype == kFloat64 && to.dtype != kFloat32) from = shortened(from);
  if (from.dtype == kUInt32) from = converted(from, kInt64);
  if (!is_float(from.dtype) && size_of(from.dtype) < 4) from = low_word(from);
  if (from.dtype == kFloat32 || to.dtype == kFloat32) return cast(to, from);
  cast(to, map(kFloat32, Primitive::kCast, {from}));
}

// Of float32 within 64 bits, 16 at a time, so that each step is exact.
Words whole_part(const Value& x) {
  const Value sign = select(x < 0, -1, 1), size = x.composer->temporary(kUInt64, x.shape);
  Value rest = x * widened(sign);
  for (int index = 3; index >= 0; --index) {
    const double unit = std::ldexp(1, 16 * index);
    const Value digit = map(kInt32, Primitive::kCast, {rest * (1 / unit)});
    assign(size.part(kInt16, index), digit.part(kInt16));
    if (index > 0) rest = rest - widened(digit) * unit;
  }
  return Words::of(size) * Words::of(sign);
}

void float_to_integer(const Value& to, const Value& from) {
  const bool is_signed = has_sign(to.dtype);
  const int digits = 8 * size_of(to.dtype) - is_signed;
  const uint64_t most = ~uint64_t{0} >> (64 - digits), least = is_signed ? ~most : 0;
  const double end = std::ldexp(1, digits), begin = is_signed ? -end : 0;
  const Value x = widened(from), is_above = end <= x, is_below = x < begin;
  const Value within = select((begin <= x) & (x < end), x, 0);
  Words words =
      digits < 32 ? Words{map(kInt32, Primitive::kCast, {within}), {}} : whole_part(within);
  const auto saturated = [&](const Value& word, int index) {
    return select(is_above, word_of(most, index), select(is_below, word_of(least, index), word));
  };
  words.low = saturated(words.low, 0);
  if (digits > 32) words.high = saturated(words.high, 1);
  words.store(to);
}

void between_integers(const Value& to, const Value& from) {
  if (from.dtype != kBool && size_of(to.dtype) <= size_of(from.dtype)) {
    return assign(to, from.part(to.dtype));
  }
  if (from.dtype == kInt32 && takes_dense(Primitive::kCast, {like(to, {1}), like(from, {1})}) &&
      to.dtype == kInt64) {
    return cast(to, from);
  }
  (size_of(to.dtype) == 8 ? Words::of(from) : Words{low_word(from), {}}).store(to);
}

}  // namespace

void convert(const Value& to, const Value& from) {
  if (is_missing(to.dtype, from.dtype)) {
    fail(ErrorKind::kNotImplemented, "the ", device::vendor().name, " back end cannot convert ",
         from.dtype, " to ", to.dtype, " exactly, expected a cast by way of float32");
  }
  if (to.dtype == kBool) return to_bool(to, from);
  if (is_float(to.dtype)) return to_float(to, from);
  if (is_float(from.dtype)) return float_to_integer(to, from);
  between_integers(to, from);
}

}  // namespace hotops::library
