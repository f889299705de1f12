#include "backends/cpu/kernels/scaled.h"

#include "backends/cpu/simd/reductions.h"

namespace hotops::cpu::HOTOPS_ISA {
namespace {

constexpr int kStep = kLanes<float>;

// The codes of one vector, each shifted down from the word that holds it.
template <int kBits>
HOTOPS_INLINE I32 codes_at(const uint8_t* from) {
  constexpr int kPerWord = 32 / kBits;
  const I32 lanes = lane_numbers<float>();
  I32 words{};
#pragma GCC unroll 4
  for (int first = 0; first < kStep; first += kPerWord) {
    int32_t word = 0;
    __builtin_memcpy(&word, from + first * kBits / 8, lesser(4, kStep * kBits / 8));
    words = lanes >= first ? splat(word) : words;
  }
  return words >> lanes % kPerWord * kBits & ((1 << kBits) - 1);
}

template <int kBits>
void widen_codes(float* out, const uint8_t* codes, const float* scales, const float* zeros,
                 int64_t groups, int64_t group_bytes) {
  const int64_t length = group_bytes * 8 / kBits;
  for (int64_t group = 0; group < groups; ++group, out += length, codes += group_bytes) {
    const float scale = scales[group], zero = zeros[group];
    int64_t i = 0;
    for (const uint8_t* next = codes; i + kStep <= length; i += kStep, next += kStep * kBits / 8) {
      store(out + i, (__builtin_convertvector(codes_at<kBits>(next), F32) - zero) * scale);
    }
#pragma GCC unroll 1
    for (; i < length; ++i) {
      out[i] = ((codes[i * kBits / 8] >> i * kBits % 8 & ((1 << kBits) - 1)) - zero) * scale;
    }
  }
}

void scale_row(float* out, const float* sums, float factor, const float* factors,
               const float* terms, int64_t count) {
  for_each_vector<float>(count, [=](int64_t i, auto lanes) {
    const F32 sum = load(sums + i, lanes), scaled = factors ? sum * load(factors + i, lanes) : sum;
    store(out + i, fma(splat(factor), scaled, terms ? load(terms + i, lanes) : splat(-0.0f)),
          lanes);
  });
}

}  // namespace

WidenCodes widen_codes_kernel(int bits) { return bits == 4 ? widen_codes<4> : widen_codes<8>; }
ScaleRow scale_row_kernel() { return scale_row; }

}  // namespace hotops::cpu::HOTOPS_ISA
