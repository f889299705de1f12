#pragma once

// The vector verbs of the instruction set that this file is being compiled for. Loads widen 16-bit
// floats to float32 and stores round back to nearest even. With a lane count they touch no memory
// past it, and the lanes left over load as 0.

#include <cstddef>
#include <utility>

#include HOTOPS_ISA_HEADER

namespace hotops::cpu::HOTOPS_ISA {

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

template <class T>
HOTOPS_INLINE Vec<T> load(const T* from)
  requires std::is_arithmetic_v<T>
{
  Vec<T> value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
HOTOPS_INLINE void store(T* to, Vec<T> value)
  requires std::is_arithmetic_v<T>
{
  __builtin_memcpy(to, &value, sizeof value);
}

template <class T>
HOTOPS_INLINE Vec<Wide<T>> load(const T* from, AllLanes) {
  return load(from);
}

template <class T>
HOTOPS_INLINE void store(T* to, Vec<Wide<T>> value, AllLanes) {
  store(to, value);
}

template <class T>
HOTOPS_INLINE void store_two(T* to, Vec<Wide<T>> first, Vec<Wide<T>> second) {
  store(to, first);
  store(to + kLanes<T>, second);
}

// These two serve where the instruction set has no masked access.
template <class T>
inline Vec<Wide<T>> load(const T* from, int count) {
  T padded[kLanes<T>] = {};
  __builtin_memcpy(padded, from, count * sizeof(T));
  return load(padded);
}

template <class T>
inline void store(T* to, Vec<Wide<T>> value, int count) {
  T padded[kLanes<T>];
  store(padded, value);
  __builtin_memcpy(to, padded, count * sizeof(T));
}

template <class T>
HOTOPS_INLINE Wide<T> widen(T value) {
  if constexpr (std::is_same_v<T, Half>) {
    const Half padded[kLanes<T>] = {value};
    return load(padded)[0];
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return bits_as<float>(uint32_t{value.bits} << 16);
  } else {
    return value;
  }
}

template <class T>
HOTOPS_INLINE T narrow(Wide<T> value) {
  if constexpr (std::is_same_v<T, Wide<T>>) {
    return value;
  } else {
    T padded[kLanes<T>];
    store(padded, splat(value));
    return padded[0];
  }
}

// These two give `a` when either is NaN.
template <class V>
HOTOPS_INLINE V min(V a, V b) {
  return b < a ? b : a;
}
template <class V>
HOTOPS_INLINE V max(V a, V b) {
  return b > a ? b : a;
}

// Folds the two halves together until one lane is left.
template <class V, class Combine>
HOTOPS_INLINE auto reduce(V vector, Combine combine) {
  using T = std::remove_cvref_t<decltype(vector[0])>;
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return combine(T{vector[0]}, T{vector[1]});
  } else {
    constexpr int kHalf = sizeof(V) / sizeof(T) / 2;
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) __attribute__((always_inline)) {
      return reduce(combine(__builtin_shufflevector(vector, vector, kLane...),
                            __builtin_shufflevector(vector, vector, (kHalf + kLane)...)),
                    combine);
    }(std::make_integer_sequence<int, kHalf>());
  }
}

template <class V>
HOTOPS_INLINE auto sum_lanes(V vector) {
  return reduce(vector, [](auto a, auto b) { return a + b; });
}

template <class V>
HOTOPS_INLINE auto max_lanes(V vector) {
  return reduce(vector, [](auto a, auto b) { return max(a, b); });
}

// Calls `body(offset, lanes)` for each vector of `count` elements of type T.
template <class T, class Body>
HOTOPS_INLINE void for_each_vector(int64_t count, Body body) {
  int64_t offset = 0;
  for (; offset + kLanes<T> <= count; offset += kLanes<T>) body(offset, AllLanes{});
  if (offset < count) body(offset, static_cast<int>(count - offset));
}

// Stores `value_at(offset, lanes)` over `count` elements. Four are computed before any is stored,
// so that the compiler may interleave their long chains of instructions.
template <class T, class ValueAt>
HOTOPS_INLINE void store_each(T* to, int64_t count, ValueAt value_at) {
  constexpr int kStep = kLanes<T>;
  int64_t i = 0;
  for (; i + 4 * kStep <= count; i += 4 * kStep) {
    const auto a = value_at(i, AllLanes{}), b = value_at(i + kStep, AllLanes{});
    const auto c = value_at(i + 2 * kStep, AllLanes{}), d = value_at(i + 3 * kStep, AllLanes{});
    store_two(to + i, a, b);
    store_two(to + i + 2 * kStep, c, d);
  }
  for_each_vector<T>(count - i, [&](int64_t rest, auto lanes) {
    store(to + i + rest, value_at(i + rest, lanes), lanes);
  });
}

// Lane i of the result is lane `Pick::of(i, lanes)` of `x` followed by `y`.
template <class Pick, class V, int... kLane>
HOTOPS_INLINE V shuffle(V x, V y, std::integer_sequence<int, kLane...>) {
  return __builtin_shufflevector(x, y, Pick::of(kLane, sizeof...(kLane))...);
}
template <class Pick, class V>
HOTOPS_INLINE V shuffle(V x, V y) {
  return shuffle<Pick>(x, y, std::make_integer_sequence<int, sizeof(V) / sizeof(x[0])>{});
}

template <int kDistance>
struct Partner {
  static constexpr int of(int lane, int) { return lane ^ kDistance; }
};

}  // namespace hotops::cpu::HOTOPS_ISA
