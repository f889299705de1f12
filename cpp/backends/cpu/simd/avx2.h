#pragma once

#include "backends/cpu/simd/x86_intrinsics.h"

#define HOTOPS_VECTOR_BYTES 32
#include "backends/cpu/simd/types.h"

namespace hotops::cpu::avx2 {

constexpr int kVectorRegisters = 16;

HOTOPS_INLINE F32 fma(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
HOTOPS_INLINE F64 fma(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }
// Beside a constant, GCC turns the portable forms into a comparison and a blend.
HOTOPS_INLINE F32 min(F32 a, F32 b) { return _mm256_min_ps(b, a); }
HOTOPS_INLINE F32 max(F32 a, F32 b) { return _mm256_max_ps(b, a); }
HOTOPS_INLINE bool any(I32 mask) { return _mm256_movemask_ps(bits_as<F32>(mask)) != 0; }

HOTOPS_INLINE __m128i load_halves(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i_u*>(from));
}
HOTOPS_INLINE void store_halves(void* to, __m128i bits) {
  _mm_storeu_si128(static_cast<__m128i_u*>(to), bits);
}

HOTOPS_INLINE F32 load(const Half* from) { return _mm256_cvtph_ps(load_halves(from)); }
HOTOPS_INLINE F32 load(const BFloat16* from) {
  return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_halves(from)), 16));
}
HOTOPS_INLINE void store(Half* to, F32 value) {
  store_halves(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
HOTOPS_INLINE void store(BFloat16* to, F32 value) {
  const auto bits = bits_as<__m256i>(round_to_bfloat16(value) >> 16);
  store_halves(to,
               _mm_packus_epi32(_mm256_castsi256_si128(bits), _mm256_extracti128_si256(bits, 1)));
}

// Rounds in 16-bit lanes, for half the instructions of two stores.
HOTOPS_INLINE void store_two(BFloat16* to, F32 first, F32 second) {
  if (_mm256_movemask_ps(_mm256_cmp_ps(first, second, _CMP_UNORD_Q)) != 0) [[unlikely]] {
    store(to, first);
    store(to + kLanes<BFloat16>, second);
    return;
  }
  const __m256i low_then_high = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15));
  const __m256i a = _mm256_shuffle_epi8(bits_as<__m256i>(first), low_then_high);
  const __m256i b = _mm256_shuffle_epi8(bits_as<__m256i>(second), low_then_high);
  const auto high = bits_as<Vec<uint16_t>>(_mm256_unpackhi_epi64(a, b));
  // The average keeps the carry out of low + 0x7fff + (high & 1), as its top bit.
  const __m256i carry =
      _mm256_avg_epu16(_mm256_unpacklo_epi64(a, b), bits_as<__m256i>((high & 1) | 0x7ffe));
  const auto rounded = bits_as<__m256i>(high + (bits_as<Vec<uint16_t>>(carry) >> 15));
  _mm256_storeu_si256(reinterpret_cast<__m256i_u*>(to), _mm256_permute4x64_epi64(rounded, 0xd8));
}

HOTOPS_INLINE __m256i first_lanes(int count) {
  return bits_as<__m256i>(I32{0, 1, 2, 3, 4, 5, 6, 7} < count);
}
HOTOPS_INLINE F32 load(const float* from, int count) {
  return _mm256_maskload_ps(from, first_lanes(count));
}
HOTOPS_INLINE void store(float* to, F32 value, int count) {
  _mm256_maskstore_ps(to, first_lanes(count), value);
}

}  // namespace hotops::cpu::avx2
