#pragma once

// What the attention kernels add to the vector layer.

#include <cstddef>
#include <utility>

#include "backends/cpu/simd/math.h"

#define HOTOPS_UNROLL _Pragma("GCC unroll 32")

namespace hotops::cpu::HOTOPS_ISA::attending {

constexpr int kCacheLineBytes = 64;
constexpr bool kHasManyRegisters = kVectorRegisters >= 32;

template <class T>
HOTOPS_INLINE const T* as(const std::byte* address) {
  return reinterpret_cast<const T*>(address);
}
template <class T>
HOTOPS_INLINE T* as(std::byte* address) {
  return reinterpret_cast<T*>(address);
}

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

// Lane i of the result is lane `Pick::of(i, lanes)` of `x` followed by `y`.
template <class Pick, class V>
HOTOPS_INLINE V pick_lanes(V x, V y) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
    return __builtin_shufflevector(x, y, Pick::of(kLane, sizeof...(kLane))...);
  }(std::make_integer_sequence<int, kLanes<LaneOf<V>>>{});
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

template <int kDistance>
struct Partner {
  static constexpr int of(int lane, int) { return lane ^ kDistance; }
};

// Leaves the highest lane in every lane, without leaving the vector registers.
template <class V, int kDistance = kLanes<LaneOf<V>> / 2>
HOTOPS_INLINE V spread_max(V x) {
  x = max(x, pick_lanes<Partner<kDistance>>(x, x));
  if constexpr (kDistance > 1) x = spread_max<V, kDistance / 2>(x);
  return x;
}

}  // namespace hotops::cpu::HOTOPS_ISA::attending
