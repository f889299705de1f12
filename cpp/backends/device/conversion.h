#pragma once

// `cast` for one element of any dtype. It uses only integers, so the host can run it too, and so
// can a device that lacks float64.

#include <cstdint>

#include "ops/float8.h"

namespace hotops::device {

struct Format {
  static constexpr Format of(DType dtype) {
    const int fraction_bits = dtype == DType::kFloat16      ? 10
                              : dtype == DType::kBFloat16   ? 7
                              : dtype == DType::kFloat32    ? 23
                              : dtype == DType::kFloat64    ? 52
                              : dtype == DType::kFloat8E4M3 ? 3
                              : dtype == DType::kFloat8E5M2 ? 2
                                                            : 0;
    return {dtype, size_of(dtype), fraction_bits};
  }

  constexpr bool is_signed() const { return has_sign(dtype); }
  constexpr uint64_t top_bit() const { return uint64_t{1} << (8 * bytes - 1); }
  // These two are for floats.
  constexpr int bias() const { return (1 << (8 * bytes - fraction_bits - 2)) - 1; }
  constexpr uint64_t infinity() const { return top_bit() - (uint64_t{1} << fraction_bits); }

  DType dtype;
  int bytes;
  int fraction_bits;
};

// The value of any element but a float8: `digits` times 2^`exponent`.
class ExactValue {
 public:
  constexpr ExactValue(uint64_t bits, Format format)
      : is_negative_(format.is_signed() && (bits & format.top_bit()) != 0) {
    if (!is_float(format.dtype)) {
      digits_ = is_negative_ ? 2 * format.top_bit() - bits : bits;
      return;
    }
    const uint64_t size = bits & (format.top_bit() - 1), one = uint64_t{1} << format.fraction_bits;
    const int field = static_cast<int>(size >> format.fraction_bits);
    is_nan_ = size > format.infinity();
    digits_ = field == 0 ? size : (size & (one - 1)) | one;
    exponent_ = size >= format.infinity()
                    ? kBeyondAnyFloat
                    : (field == 0 ? 1 : field) - format.bias() - format.fraction_bits;
  }

  constexpr bool is_zero() const { return digits_ == 0; }

  // Drops the fraction, and saturates.
  constexpr uint64_t as_integer(Format format) const {
    if (is_nan_ || is_zero() || leading_exponent() < 0) return 0;
    const uint64_t top = format.top_bit();
    const uint64_t limit = format.is_signed() ? top - !is_negative_
                           : is_negative_     ? 0
                                              : 2 * top - 1;
    uint64_t size = limit;
    if (leading_exponent() < 64)
      size = exponent_ < 0 ? digits_ >> -exponent_ : digits_ << exponent_;
    if (size > limit) size = limit;
    return is_negative_ ? 0 - size : size;
  }

  // Rounds to nearest even.
  constexpr uint64_t as_float(Format format) const {
    const uint64_t sign = is_negative_ ? format.top_bit() : 0;
    if (is_zero()) return sign;
    if (is_nan_) return sign | format.infinity() | uint64_t{1} << (format.fraction_bits - 1);
    return sign | (leading_exponent() > format.bias() ? format.infinity() : rounded_size(format));
  }

  // Likewise. E4M3 saturates.
  constexpr uint64_t as_float8(Format format) const {
    const uint64_t sign = is_negative_ ? format.top_bit() : 0;
    if (is_zero() || is_nan_) return sign | (is_nan_ ? 0x7f : 0);
    const uint64_t most = format.dtype == DType::kFloat8E4M3 ? 0x7e : format.infinity();
    const uint64_t size = rounded_size(format);
    return sign | (size < most ? size : most);
  }

 private:
  static constexpr int kBeyondAnyFloat = 2048;

  // As if the exponent field had no end.
  constexpr uint64_t rounded_size(Format format) const {
    const int leading = leading_exponent();
    const int least_normal = 1 - format.bias();
    const int scale = leading < least_normal ? least_normal : leading;
    // The leading digit adds 1 to the exponent field, and a carry from rounding may add another.
    const uint64_t field = static_cast<uint64_t>(scale - least_normal) << format.fraction_bits;
    return field + rounded_without(scale - format.fraction_bits - exponent_);
  }

  constexpr int leading_exponent() const { return exponent_ + 63 - __builtin_clzll(digits_); }

  constexpr uint64_t rounded_without(int dropped) const {
    if (dropped <= 0) return digits_ << -dropped;
    if (dropped > 63) return 0;  // only floats are that small, and they have at most 53 digits
    const uint64_t kept = digits_ >> dropped, rest = digits_ - (kept << dropped);
    return kept + (rest + (kept & 1) > uint64_t{1} << (dropped - 1));
  }

  bool is_negative_;
  bool is_nan_ = false;
  int exponent_ = 0;
  uint64_t digits_ = 0;
};

struct Conversion {
  static constexpr Conversion between(DType to, DType from) {
    return {Format::of(to), Format::of(from)};
  }

  // An element is in the low bits. The others must be 0, and are arbitrary in the result.
  constexpr uint64_t operator()(uint64_t bits) const {
    if (from.dtype == DType::kBool) bits = bits != 0;
    if (to.dtype == from.dtype) return bits;
    const bool is_byte_float = is_float8(from.dtype);
    if (is_byte_float) {
      const auto byte = static_cast<uint8_t>(bits);
      bits = from.dtype == DType::kFloat8E4M3 ? half_bits_of(Float8E4M3{byte})
                                              : half_bits_of(Float8E5M2{byte});
      if (to.dtype == DType::kFloat16) return bits;
    } else if (is_integer(to.dtype) && !is_float(from.dtype)) {
      return from.is_signed() ? (bits ^ from.top_bit()) - from.top_bit() : bits;
    }
    const ExactValue value(bits, is_byte_float ? Format::of(DType::kFloat16) : from);
    if (to.dtype == DType::kBool) return !value.is_zero();
    if (is_float8(to.dtype)) return value.as_float8(to);
    return is_float(to.dtype) ? value.as_float(to) : value.as_integer(to);
  }

  Format to, from;
};

}  // namespace hotops::device
