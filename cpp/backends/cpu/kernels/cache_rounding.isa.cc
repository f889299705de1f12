#include "backends/cpu/kernels/cache_rounding.h"

#include "backends/cpu/simd/vector.h"
#include "ops/cache_rounding.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

template <class T>
void narrow_to_16_bits(void* to, const float* from, int64_t count, float overflow) {
  store_each(static_cast<T*>(to), count, [=](int64_t i, auto lanes) {
    const F32 x = load(from + i, lanes);
    return bits_as<F32>(bits_as<U32>(x) & 0x7fffffff) < overflow ? x : splat(__builtin_nanf(""));
  });
}

// The compiler vectorises it.
template <DType kDType>
void narrow_to_8_bits(uint8_t* __restrict to, const float* __restrict from, int64_t count,
                      float scale) {
  for (int64_t i = 0; i < count; ++i) {
    to[i] = ops::cached_float8(kDType, bits_as<uint32_t>(from[i] / scale));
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
      return narrow_to_8_bits<DType::kFloat8E4M3>(bytes, from, count, scale);
    default:
      return narrow_to_8_bits<DType::kFloat8E5M2>(bytes, from, count, scale);
  }
}

}  // namespace hotops::cpu::HOTOPS_ISA
