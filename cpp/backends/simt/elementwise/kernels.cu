#include "backends/simt/elementwise/kernels.h"

#include "backends/simt/device/words.cuh"
#include "backends/simt/elementwise/functions.cuh"
#include "backends/simt/layout/units.cuh"
#include "formulas.h"

namespace hotops::simt {
namespace {

using ops::Family, ops::Integers;
using Place = Offsets<3>;

template <Family kFamily>
__device__ __forceinline__ bool reads_other(const ElementwiseArgs& args) {
  return kFamily == Family::kBinary ? args.other != nullptr : kFamily != Family::kUnary;
}

template <int kFormula, Family kFamily, class T>
__device__ __forceinline__ T apply(T x, T y, const ElementwiseArgs& args) {
  const bool has_y = reads_other<kFamily>(args);
  if constexpr (std::is_integral_v<T>) {
    // A narrow unsigned integer would be promoted to int, which may not wrap around.
    using V = std::conditional_t<std::is_unsigned_v<T> && sizeof(T) < 4, uint32_t, T>;
    const V first = static_cast<V>(args.integers[0]), second = static_cast<V>(args.integers[1]);
    return static_cast<T>(functions::compute<kFormula, V>(x, has_y ? y : second, first, second));
  } else {
    const float first = args.reals[0], second = args.reals[1];
    return from_float<T>(
        functions::compute<kFormula>(to_float(x), has_y ? to_float(y) : second, first, second));
  }
}

template <class T>
struct Inputs {
  T x, y;
};

// A pack stays a word until it is used. Taking it apart sooner would wait for it to arrive.
template <class T>
__device__ __forceinline__ uint4 load_pack(const char* address, bool repeats) {
  if (!repeats) return load_word<uint4>(address);
  const uint64_t bits = load_bits(address, sizeof(T));
  return {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32), 0, 0};
}

template <class T>
__device__ __forceinline__ Pack<T> unpack(uint4 word, bool repeats) {
  if (repeats) {
    const uint32_t low = word.x * (sizeof(T) == 1   ? 0x01010101u
                                   : sizeof(T) == 2 ? 0x00010001u
                                                    : 1u);
    const uint32_t high = sizeof(T) == 8 ? word.y : low;
    word = {low, high, low, high};
  }
  return bits_as<Pack<T>>(word);
}

template <int kFormula, Family kFamily, class T>
__global__ void __launch_bounds__(kUnitThreads) packed_elementwise(const PackedElementwise p) {
  constexpr bool kHasPairs = kFamily == Family::kInterleaved;
  const bool has_y = reads_other<kFamily>(p.args);
  constexpr int kWidth = 16 / sizeof(T);
  const bool input_repeats = kFamily == Family::kBinary && p.input_repeats;
  const bool other_repeats = kFamily == Family::kBinary && p.other_repeats;
  char* const out = static_cast<char*>(p.args.out);
  const char* const input = static_cast<const char*>(p.args.input);
  const char* const other = static_cast<const char*>(p.args.other);
  stream_units(
      p.units,
      [&](Place at) {
        Inputs<uint4> words{load_pack<T>(input + at[1], input_repeats), {}};
        if (has_y)
          words.y = load_pack<T>(kHasPairs ? input + at[1] + 16 : other + at[2], other_repeats);
        return words;
      },
      [&](Place at, const Inputs<uint4>& words) {
        const Pack<T> x = unpack<T>(words.x, input_repeats), y = unpack<T>(words.y, other_repeats);
        Pack<T> result;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          const Pack<T>& pairs = 2 * i < kWidth ? x : y;
          const T first = kHasPairs ? pairs.items[2 * i % kWidth] : x.items[i];
          const T second = kHasPairs ? pairs.items[2 * i % kWidth + 1] : y.items[i];
          result.items[i] = apply<kFormula, kFamily>(first, second, p.args);
        }
        result.store(out + at[0]);
      });
  if (blockIdx.x == 0 && static_cast<int>(threadIdx.x) < p.leftover) {
    const int64_t at = (p.units.count * kWidth + threadIdx.x) * sizeof(T);
    const int64_t from = kHasPairs ? 2 * at : at;
    const T x = load_word<T>(input + (input_repeats ? 0 : from));
    const T y = has_y ? load_word<T>(other + (other_repeats ? 0 : from)) : x;
    store_word(out + at, apply<kFormula, kFamily>(x, y, p.args));
  }
}

// V is float, or for integers of any width a type of 64 bits.
template <int kFormula, Family kFamily, class V>
__global__ void __launch_bounds__(kUnitThreads) strided_elementwise(const StridedElementwise p) {
  constexpr bool kIsFloat = std::is_same_v<V, float>;
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  const auto load = [&](const void* data, int64_t offset) {
    return static_cast<Bits>(load_bits(static_cast<const char*>(data) + offset, p.element_bytes));
  };
  stream_units(
      p.units,
      [&](Place at) {
        return Inputs<Bits>{load(p.args.input, at[1]),
                            reads_other<kFamily>(p.args) ? load(p.args.other, at[2]) : 0};
      },
      [&](Place at, Inputs<Bits> bits) {
        char* const out = static_cast<char*>(p.args.out) + at[0];
        if constexpr (kIsFloat) {
          const float x = float_from_bits(bits.x, p.dtype), y = float_from_bits(bits.y, p.dtype);
          store_float(out, p.dtype, 0, apply<kFormula, kFamily>(x, y, p.args));
        } else {
          const int spare = std::is_signed_v<V> ? 64 - 8 * p.element_bytes : 0;
          const V x = static_cast<V>(bits.x << spare) >> spare;
          const V y = static_cast<V>(bits.y << spare) >> spare;
          store_bits(out, p.element_bytes, apply<kFormula, kFamily>(x, y, p.args));
        }
      });
}

template <int kFormula, Family kFamily, Integers kIntegers>
ElementwiseKernels kernels_for(DType dtype) {
  const auto pick = [](auto element) {
    using T = decltype(element);
    using Integer = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
    using V = std::conditional_t<std::is_integral_v<T>, Integer, float>;
    return ElementwiseKernels{kernel_of(packed_elementwise<kFormula, kFamily, T>),
                              kernel_of(strided_elementwise<kFormula, kFamily, V>)};
  };
  if constexpr (kIntegers != Integers::kRefused) {
    if (!is_float(dtype)) return ops::visit_formula_integer<kIntegers>(dtype, pick);
  }
  return visit_device_float(dtype, pick);
}

}  // namespace

ElementwiseKernels elementwise_kernels(int formula, DType dtype) {
  return ops::visit_index<ElementwiseKernels, 0, ops::kFirstReduction>(formula, [=](auto index) {
    constexpr ops::Formula kFormula = ops::kFormulas[decltype(index)::value];
    return kernels_for<kFormula.index, kFormula.family, kFormula.integers>(dtype);
  });
}

}  // namespace hotops::simt
