#include "backends/library/float8.h"

#include <bit>
#include <cmath>

#include "backends/library/arithmetic.h"
#include "backends/library/tables.h"
#include "backends/library/words.h"

namespace hotops::library {
namespace {

using enum DType;

struct Format {
  explicit Format(DType dtype)
      : fraction_bits(dtype == kFloat8E4M3 ? 3 : 2),
        bias(dtype == kFloat8E4M3 ? 7 : 15),
        largest(dtype == kFloat8E4M3 ? 448 : 57344) {}

  // A normal number's bits as float32 are (its code + rebias) * step.
  int rebias() const { return (127 - bias) << fraction_bits; }
  int step() const { return 1 << (23 - fraction_bits); }
  int subnormals() const { return 1 << fraction_bits; }
  double least() const { return std::ldexp(1, 1 - bias - fraction_bits); }

  int fraction_bits, bias;
  double largest;
};

constexpr int kSign = 0x80, kNaN = 0x7f, kInfinityInE5M2 = 0x7c;

}  // namespace

Value from_float8(const Value& x) {
  const Format format(x.dtype);
  const Value code = arange(*x.composer, 256), is_positive = code < kSign;
  const Value rest = select(is_positive, code, code - kSign);
  const Value normal = ((rest + format.rebias()) * format.step()).part(kFloat32);
  Value size = select(rest < format.subnormals(), widened(rest) * format.least(), normal);
  size = select(size <= format.largest, size, NAN);
  if (x.dtype == kFloat8E5M2) size = select(equal(rest, kInfinityInE5M2), INFINITY, size);
  return gather(select(is_positive, size, size * -1), low_word(x.part(kUInt8)));
}

Value saturated_float8(const Value& x, DType dtype) {
  const Format format(dtype);
  const Value is_negative = low_word(x) < 0, given = select(is_negative, x * -1, x);
  const Value size = select(given < format.largest, given, format.largest), bits = low_word(size);
  const Value odd = bits / format.step() - bits / (2 * format.step()) * 2;
  const Value normal = (bits + odd + (format.step() / 2 - 1)) / format.step() - format.rebias();
  // Beside this number, the last place of a float32 is the least subnormal.
  const auto rounder = static_cast<float>(format.least() * 0x1p23);
  const Value subnormal = low_word(size + rounder) - std::bit_cast<int32_t>(rounder);
  const Value code = select(size < format.least() * format.subnormals(), subnormal, normal);
  return select(given < INFINITY, select(is_negative, code + kSign, code), kNaN).part(kInt8);
}

}  // namespace hotops::library
