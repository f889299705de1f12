#pragma once

// How a key or value is narrowed into a KV cache.
//
// It never becomes an infinity, since attention would skip a key whose score is -inf, and nobody
// would know. What would round to one in 16 bits is stored as NaN. For float8 it is divided by its
// scale, and the quotient is clamped to the type's range, unless it is infinite: that is NaN too.

#include "ops/float8.h"

namespace hotops::ops {

// A float16 key is looked at even so, since its own product may well have overflowed.
static constexpr bool is_cached_unchanged(DType given, DType cache) {
  return given == cache && cache != DType::kFloat16;
}

// The least size that is stored as NaN.
static constexpr float cache_overflow(DType cache) {
  return cache == DType::kFloat16    ? 65520.0f
         : cache == DType::kBFloat16 ? 0x1.ffp127f
                                     : __builtin_huge_valf();
}

// From the bits of the quotient.
static constexpr uint8_t cached_float8(DType cache, uint32_t bits) {
  bits |= (bits & 0x7fffffff) == 0x7f800000;
  return cache == DType::kFloat8E4M3 ? e4m3_of(bits, true).bits : e5m2_of(bits, true).bits;
}

}  // namespace hotops::ops
