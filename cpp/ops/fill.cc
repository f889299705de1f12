#include "schemas/fill.h"

#include <cmath>

#include "ops/checks.h"

namespace hotops::ops {
namespace {

// Whether rounding, or dropping the fraction, gives a value of the dtype. Infinity is one, if it
// has one.
bool fits(Number value, DType dtype) {
  const double size = std::abs(value.real);
  if (dtype == DType::kBool || dtype == DType::kFloat64) return true;
  if (dtype == DType::kFloat8E4M3) return !(size > 464);
  if (is_float(dtype) || is_float8(dtype)) {
    const double overflows = dtype == DType::kFloat8E5M2 ? 0x1.ep15
                             : dtype == DType::kFloat16  ? 0x1.ffep15
                             : dtype == DType::kBFloat16 ? 0x1.ffp127
                                                         : 0x1.ffffffp127;
    return size < overflows || !std::isfinite(size);
  }
  if (!(size <= 0x1p64)) return false;
  const bool is_signed = has_sign(dtype);
  const __int128 end = __int128{1} << (8 * size_of(dtype) - is_signed);
  const __int128 whole = value.kind == Number::Kind::kReal ? static_cast<__int128>(value.real)
                         : value.real < 0 ? __int128{value.integer}
                                          : __int128{static_cast<uint64_t>(value.integer)};
  return whole >= (is_signed ? -end : 0) && whole < end;
}

}  // namespace

void Fill::check(const Spec& spec, const Numbers& numbers) {
  if (numbers.value && !fits(numbers.value, spec.input.dtype)) {
    fail(ErrorKind::kValue, "'value' is ", numbers.value.real,
         ", expected one within the range of ", spec.input.dtype);
  }
}

}  // namespace hotops::ops
