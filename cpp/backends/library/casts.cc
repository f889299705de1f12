#include "backends/library/moves.h"

#include <bit>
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

// Vendors only move these, so they are converted on their bits.
struct Float8 {
  explicit Float8(DType dtype)
      : is_e4m3(dtype == kFloat8E4M3),
        fraction_bits(is_e4m3 ? 3 : 2),
        bias(is_e4m3 ? 7 : 15),
        step(1 << (23 - fraction_bits)),
        rebias((127 - bias) << fraction_bits),
        least(std::ldexp(1, 1 - bias - fraction_bits)) {}

  Value widen(const Value& from) const {
    const Value byte = low_word(from.part(kUInt8)), is_positive = byte < 128;
    const Value size = select(is_positive, byte, byte - 128);
    const Value normal = ((size + rebias) * step).part(kFloat32);
    Value value = select(size < (1 << fraction_bits), widened(size) * least, normal);
    if (!is_e4m3) value = select(size < 0x7c, value, INFINITY);
    value = select(size < (is_e4m3 ? 0x7f : 0x7d), value, NAN);
    return select(is_positive, value, value * -1);
  }

  void narrow(const Value& to, const Value& x) const {
    constexpr int kInfinity = 0x7f800000;
    const Value bits = x.part(kInt32), is_negative = bits < 0;
    const Value whole = select(is_negative, bits ^ INT32_MIN, bits),
                size = minimum(whole, kInfinity);
    const Value kept = size / step, is_odd = kept - kept / 2 * 2;
    const Value normal = (size + (step / 2 - 1) + is_odd) / step - rebias;
    // Beside this, a float32 has the spacing of the subnormal values.
    const auto rounder = static_cast<float>(least * 0x1p23);
    const Value subnormal =
        (size.part(kFloat32) + rounder).part(kInt32) - std::bit_cast<int32_t>(rounder);
    const Value finite =
        select(size < ((128 - bias) << 23), subnormal, minimum(normal, is_e4m3 ? 0x7e : 0x7c));
    assign(to,
           (select(kInfinity < whole, 0x7f, finite) + select(is_negative, 128, 0)).part(to.dtype));
  }

  bool is_e4m3;
  int fraction_bits, bias;
  int step, rebias;  // a float32's bits are `(size + rebias) * step`
  double least;
};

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
  if (is_float8(from.dtype)) return assign(to, Float8(from.dtype).widen(from));
  if (is_float8(to.dtype)) {
    return Float8(to.dtype).narrow(to, widened(from.dtype == kFloat64 ? shortened(from) : from));
  }
  if (to.dtype == kBool) return to_bool(to, from);
  if (is_float(to.dtype)) return to_float(to, from);
  if (is_float(from.dtype)) return float_to_integer(to, from);
  between_integers(to, from);
}

}  // namespace hotops::library
