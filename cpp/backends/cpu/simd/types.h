#pragma once

#include <cstdint>
#include <type_traits>

#include "core/arithmetic.h"
#include "core/dtype.h"

#define HOTOPS_INLINE [[gnu::always_inline]] inline
#define HOTOPS_INLINE_LAMBDA __attribute__((always_inline))

namespace hotops::cpu::HOTOPS_ISA {

constexpr int kVectorBytes = HOTOPS_VECTOR_BYTES;

template <class T, int kBytes = kVectorBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};

// The compiler's vector type: it has arithmetic, comparisons, `?:` and indexing.
template <class T>
using Vec = typename VectorOf<T>::Type;
using F32 = Vec<float>;
using F64 = Vec<double>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;

// The type in which elements of type T are computed, and how many of them fill a vector.
template <class T>
using Wide = std::conditional_t<std::is_same_v<T, Half> || std::is_same_v<T, BFloat16>, float, T>;
template <class T>
constexpr int kLanes = kVectorBytes / sizeof(Wide<T>);

// In place of a lane count, for a whole vector.
struct AllLanes {};

template <class To, class From>
HOTOPS_INLINE To bits_as(From from) {
  return __builtin_bit_cast(To, from);
}

template <class T>
HOTOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};  // subtracting zero, unlike adding it, keeps -0
}

// Bfloat16 in the upper half of each lane, rounded to nearest even. The lower half is garbage.
HOTOPS_INLINE U32 round_to_bfloat16(F32 value) {
  const U32 bits = bits_as<U32>(value);
  return value == value ? bits + 0x7fff + ((bits >> 16) & 1) : bits | 0x400000;
}

}  // namespace hotops::cpu::HOTOPS_ISA
