#include "backends/simt/layout/divisor.h"

#include <bit>

namespace hotops::simt {

Divisor Divisor::of(int64_t value) {
  const int shift = std::bit_width(static_cast<uint64_t>(value - 1));
  const __uint128_t power = __uint128_t{1} << (64 + shift);
  return {value, static_cast<uint64_t>((power + value - 1) / value), shift};
}

}  // namespace hotops::simt
