#pragma once

// What the product kernels add to the vector layer.

#include "backends/cpu/product/plan.h"
#include "backends/cpu/simd/vector.h"

// GCC 12 applies this to the enclosing loop instead if nothing, not even an increment, follows.
// Instrumented copies would take minutes to compile.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HOTOPS_UNROLL
#else
#define HOTOPS_UNROLL _Pragma("GCC unroll 32")
#endif

namespace hotops::cpu::HOTOPS_ISA {

using product::Block;
using product::Matrix;
using product::ProductPlan;

constexpr bool kIsAvx512 = kVectorBytes == 64;

// For a lane count that is often a whole vector: only AVX-512 masks at no cost.
template <class T>
HOTOPS_INLINE Vec<Wide<T>> load_up_to(const T* from, int count) {
  if (!kIsAvx512 && count == kLanes<T>) return load(from);
  return load(from, count);
}
template <class T>
HOTOPS_INLINE void store_up_to(T* to, Vec<Wide<T>> value, int count) {
  if (!kIsAvx512 && count == kLanes<T>) return store(to, value);
  store(to, value, count);
}

template <class T>
HOTOPS_INLINE Vec<Wide<T>> gather(const std::byte* from, int64_t stride, int count) {
  T elements[kLanes<T>] = {};
  for (int i = 0; i < count; ++i) elements[i] = *as<T>(from + i * stride);
  return load(elements);
}

// A prefetch reads nothing and never faults, so these take addresses outside any operand.
HOTOPS_INLINE uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}
HOTOPS_INLINE void prefetch_to_l1(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 3);
}
HOTOPS_INLINE void prefetch_to_l2(uintptr_t address) {
  __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
}

// Hides where an address came from. In unrolled loops the compiler would otherwise hoist each
// offset and keep each loaded vector, in more registers than there are.
HOTOPS_INLINE const std::byte* opaque(const std::byte* address) {
  asm("" : "+r"(address));
  return address;
}

// How a kernel multiplies: its operands are `Unit`s, each holding `kTerms` steps along k.
template <class W>
struct Fused {
  using Unit = W;
  using Sum = W;
  static constexpr int kTerms = 1;

  HOTOPS_INLINE static Vec<W> add_product(Vec<W> a, Vec<W> b, Vec<W> sum) {
#if defined(__FMA__)
    // Given the choice, GCC overwrites a factor in unrolled loops and then moves the sums back.
    if constexpr (std::is_same_v<W, float>) {
      asm("vfmadd231ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    } else {
      asm("vfmadd231pd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    }
    return sum;
#else
    return fma(a, b, sum);
#endif
  }
};

#if HOTOPS_VECTOR_BYTES == 64
#define HOTOPS_HAS_PAIRED 1

// Two bfloat16 products per lane and instruction, summed in float32. Subnormals count as zero.
struct Paired {
  using Unit = uint32_t;
  using Sum = float;
  static constexpr int kTerms = 2;

  // The intrinsic would need a target attribute on each template that this is inlined into.
  HOTOPS_INLINE static F32 add_product(U32 a, U32 b, F32 sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
  }

  // `count` elements, of at most two for each lane.
  HOTOPS_INLINE static U32 load_pairs(const std::byte* from, int count) {
    return bits_as<U32>(_mm512_maskz_loadu_epi16(_bzhi_u32(~0u, count), from));
  }
};
#endif

// Units need only the alignment of the elements in them.
template <class Unit>
HOTOPS_INLINE Vec<Unit> load_units(const std::byte* from) {
  Vec<Unit> units;
  __builtin_memcpy(&units, from, sizeof units);
  return units;
}
template <class Unit>
HOTOPS_INLINE Vec<Unit> load_units(const std::byte* from, int count) {
  return load(as<Unit>(from), count);
}
template <class Unit>
HOTOPS_INLINE Vec<Unit> broadcast_unit(const std::byte* from) {
  Unit unit;
  __builtin_memcpy(&unit, from, sizeof unit);
  return splat(unit);
}

}  // namespace hotops::cpu::HOTOPS_ISA
