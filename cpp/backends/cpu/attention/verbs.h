#pragma once

// What the attention kernels add to the vector layer.

#include "backends/cpu/simd/math.h"

#define HOTOPS_UNROLL _Pragma("GCC unroll 32")

namespace hotops::cpu::HOTOPS_ISA::attending {

template <class W>
HOTOPS_INLINE Vec<W> lane_numbers() {
  static constexpr W kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(kNumbers);
}

// Rounds `count` up to whole vectors.
template <class W>
HOTOPS_INLINE void fill(W* to, int64_t count, W value) {
  for (int64_t i = 0; i < count; i += kLanes<W>) store(to + i, splat(value));
}

// Stops the compiler from loading a value again for each of its uses.
template <class V>
HOTOPS_INLINE void keep_in_register([[maybe_unused]] V& value) {
#if defined(__x86_64__)
  if constexpr (sizeof(V) <= __BIGGEST_ALIGNMENT__) asm("" : "+v"(value));
#endif
}

// Like `load`, for a loop that is bound by its multiplications.
template <class T>
HOTOPS_INLINE Vec<Wide<T>> load_factor(const T* from) {
  Vec<Wide<T>> value;
#if HOTOPS_VECTOR_BYTES == 32
  // One shuffle, where `load` has a shuffle and a shift.
  if constexpr (std::is_same_v<T, BFloat16>) {
    const auto places = bits_as<__m256i>(U32{0, 1, 2, 3, 4, 5, 6, 7} * 0x02020000 + 0x01008080);
    value =
        bits_as<F32>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_halves(from)), places));
  } else
#endif
    value = load(from);
  keep_in_register(value);
  return value;
}

// A step in transposing a square, for two of its rows that are `kDistance` apart. It takes every
// other lane within each 16 bytes, or every other 16 bytes: the shuffles that cost least.
template <class W, int kDistance, bool kIsOdd>
struct Unzip {
  static constexpr int of(int lane, int lanes) {
    constexpr int kPart = 16 / sizeof(W), kRun = kDistance < kPart ? 1 : kPart;
    const int block = kDistance < kPart ? kPart : lanes;
    const int within = lane % block, half = within % (block / 2);
    return (within < block / 2 ? 0 : lanes) + lane - within + (half / kRun * 2 + kIsOdd) * kRun +
           half % kRun;
  }
};

// Leaves the highest lane in every lane, without leaving the vector registers.
template <class V, int kDistance = kLanes<LaneOf<V>> / 2>
HOTOPS_INLINE V spread_max(V x) {
  x = max(x, shuffle<Partner<kDistance>>(x, x));
  if constexpr (kDistance > 1) x = spread_max<V, kDistance / 2>(x);
  return x;
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
