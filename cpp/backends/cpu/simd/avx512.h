#pragma once

#include "backends/cpu/simd/x86_intrinsics.h"

#define HOTOPS_VECTOR_BYTES 64
#include "backends/cpu/simd/types.h"

namespace hotops::cpu::avx512 {

constexpr int kVectorRegisters = 32;

HOTOPS_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
HOTOPS_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }
// Beside a constant, GCC turns the portable forms into a comparison and a blend.
HOTOPS_INLINE F32 min(F32 a, F32 b) { return _mm512_min_ps(b, a); }
HOTOPS_INLINE F32 max(F32 a, F32 b) { return _mm512_max_ps(b, a); }
HOTOPS_INLINE bool any(I32 mask) { return _mm512_movepi32_mask(bits_as<__m512i>(mask)) != 0; }

HOTOPS_INLINE __mmask16 first_lanes(int count) { return _bzhi_u32(0xffff, count); }

HOTOPS_INLINE F32 widen_bfloat16(__m256i bits) {
  return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(bits), 16));
}
HOTOPS_INLINE __m256i narrow_to_bfloat16(F32 value) {
  return _mm512_cvtepi32_epi16(bits_as<__m512i>(round_to_bfloat16(value) >> 16));
}
HOTOPS_INLINE __m256i narrow_to_half(F32 value) {
  return _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

HOTOPS_INLINE F32 load(const Half* from) { return _mm512_cvtph_ps(_mm256_loadu_epi16(from)); }
HOTOPS_INLINE F32 load(const BFloat16* from) { return widen_bfloat16(_mm256_loadu_epi16(from)); }
HOTOPS_INLINE void store(Half* to, F32 value) { _mm256_storeu_epi16(to, narrow_to_half(value)); }
HOTOPS_INLINE void store(BFloat16* to, F32 value) {
  _mm256_storeu_epi16(to, narrow_to_bfloat16(value));
}

// One test for NaN and one shuffle serve both vectors.
HOTOPS_INLINE void store_two(BFloat16* to, F32 first, F32 second) {
  if (_mm512_cmp_ps_mask(first, second, _CMP_UNORD_Q) != 0) [[unlikely]] {
    store(to, first);
    store(to + kLanes<BFloat16>, second);
    return;
  }
  const auto round = [](F32 value) HOTOPS_INLINE_LAMBDA {
    const auto bits = bits_as<__m512i>(value);
    const __mmask16 is_odd = _mm512_test_epi32_mask(bits, _mm512_set1_epi32(0x10000));
    return _mm512_mask_add_epi32(_mm512_add_epi32(bits, _mm512_set1_epi32(0x7fff)), is_odd, bits,
                                 _mm512_set1_epi32(0x8000));
  };
  constexpr Vec<uint16_t> kUpperHalves = {1,  3,  5,  7,  9,  11, 13, 15, 17, 19, 21,
                                          23, 25, 27, 29, 31, 33, 35, 37, 39, 41, 43,
                                          45, 47, 49, 51, 53, 55, 57, 59, 61, 63};
  _mm512_storeu_si512(
      to, _mm512_permutex2var_epi16(round(first), bits_as<__m512i>(kUpperHalves), round(second)));
}

HOTOPS_INLINE F32 load(const float* from, int count) {
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
HOTOPS_INLINE F64 load(const double* from, int count) {
  return _mm512_maskz_loadu_pd(static_cast<__mmask8>(first_lanes(count)), from);
}
HOTOPS_INLINE F32 load(const Half* from, int count) {
  return _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(first_lanes(count), from));
}
HOTOPS_INLINE F32 load(const BFloat16* from, int count) {
  return widen_bfloat16(_mm256_maskz_loadu_epi16(first_lanes(count), from));
}
HOTOPS_INLINE void store(float* to, F32 value, int count) {
  _mm512_mask_storeu_ps(to, first_lanes(count), value);
}
HOTOPS_INLINE void store(double* to, F64 value, int count) {
  _mm512_mask_storeu_pd(to, static_cast<__mmask8>(first_lanes(count)), value);
}
HOTOPS_INLINE void store(Half* to, F32 value, int count) {
  _mm256_mask_storeu_epi16(to, first_lanes(count), narrow_to_half(value));
}
HOTOPS_INLINE void store(BFloat16* to, F32 value, int count) {
  _mm256_mask_storeu_epi16(to, first_lanes(count), narrow_to_bfloat16(value));
}

}  // namespace hotops::cpu::avx512
