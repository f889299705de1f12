#include "backends/cpu/kernels/cache_rounding.h"

#include "backends/cpu/simd/vector.h"
#include "ops/cache_rounding.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

// Noticing an overflow is cheaper than replacing it, so a row that has one is stored twice.
template <class T>
void narrow_to_16_bits(void* to, const float* from, int64_t count, float overflow) {
  I32 largest{};
  store_each(static_cast<T*>(to), count, [&](int64_t i, auto lanes) {
    const F32 x = load(from + i, lanes);
    largest = max(largest, bits_as<I32>(x) & 0x7fffffff);
    return x;
  });
  if (!any(largest >= bits_as<int32_t>(overflow))) return;
  store_each(static_cast<T*>(to), count, [=](int64_t i, auto lanes) {
    const F32 x = load(from + i, lanes);
    const I32 bits = bits_as<I32>(x);
    return bits_as<F32>(bits | (bits_as<F32>(bits & 0x7fffffff) >= overflow));  // all ones is NaN
  });
}

// ops::cached_float8 on vectors.
template <int kFractionBits, int kLargest>
HOTOPS_INLINE I32 float8_codes(F32 quotient) {
  constexpr int kDropped = 23 - kFractionBits, kBias = (1 << (6 - kFractionBits)) - 1;
  constexpr float kLeastNormal = 1.0f / (1 << (kBias - 1));
  // Beside this number, the last place of a float32 is the least subnormal.
  constexpr float kRounder = kLeastNormal * (1 << kDropped);
  const F32 given = bits_as<F32>(bits_as<I32>(quotient) & 0x7fffffff);
  const F32 size = min(splat<float>(kLargest), given);
  const I32 bits = bits_as<I32>(size) - ((127 - kBias) << 23);
  const I32 normal = (bits + ((1 << (kDropped - 1)) - 1) + (bits >> kDropped & 1)) >> kDropped;
  const I32 subnormal = bits_as<I32>(size + kRounder) - bits_as<int32_t>(kRounder);
  const I32 code = size < kLeastNormal ? subnormal : normal;
  return (given < __builtin_huge_valf() ? code : splat(0x7f)) |
         (bits_as<I32>(quotient) >> 24 & 0x80);
}

template <int kFractionBits, int kLargest>
void narrow_to_8_bits(uint8_t* to, const float* from, int64_t count, float scale) {
  constexpr int kBlock = 64;  // a fixed size lets the compiler vectorise the packing
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t length = lesser(kBlock, count - done);
    int32_t codes[kBlock];
    for_each_vector<float>(length, [&](int64_t i, auto lanes) {
      store(codes + i, float8_codes<kFractionBits, kLargest>(load(from + done + i, lanes) / scale));
    });
    if (length == kBlock) {
      for (int i = 0; i < kBlock; ++i) to[done + i] = static_cast<uint8_t>(codes[i]);
    } else {
      for (int i = 0; i < length; ++i) to[done + i] = static_cast<uint8_t>(codes[i]);
    }
  }
}

}  // namespace

void narrow_for_cache(void* to, DType dtype, const float* from, int64_t count, float scale) {
  auto* const bytes = static_cast<uint8_t*>(to);
  switch (dtype) {
    case DType::kFloat16:
      return narrow_to_16_bits<Half>(to, from, count, ops::cache_overflow(dtype));
    case DType::kBFloat16:
      return narrow_to_16_bits<BFloat16>(to, from, count, ops::cache_overflow(dtype));
    case DType::kFloat8E4M3:
      return narrow_to_8_bits<3, 448>(bytes, from, count, scale);
    default:
      return narrow_to_8_bits<2, 57344>(bytes, from, count, scale);
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
