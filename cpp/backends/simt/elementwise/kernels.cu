#include "backends/simt/elementwise/kernels.h"

#include "backends/simt/device/words.cuh"
#include "backends/simt/elementwise/operations.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

using Place = Offsets<3>;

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

template <Operation kOperation, class T>
__global__ void __launch_bounds__(kUnitThreads) packed_elementwise(const PackedElementwise p) {
  constexpr bool kIsBinary = kOperation <= Operation::kSiluAndMul;
  constexpr int kWidth = 16 / sizeof(T);
  const bool input_repeats = kOperation <= Operation::kMul && p.input_repeats;
  const bool other_repeats = kOperation <= Operation::kMul && p.other_repeats;
  char* const out = static_cast<char*>(p.args.out);
  const char* const input = static_cast<const char*>(p.args.input);
  const char* const other = static_cast<const char*>(p.args.other);
  stream_units(
      p.units,
      [&](Place at) {
        Inputs<uint4> words{load_pack<T>(input + at[1], input_repeats), {}};
        if (kIsBinary) words.y = load_pack<T>(other + at[2], other_repeats);
        return words;
      },
      [&](Place at, const Inputs<uint4>& words) {
        const Pack<T> x = unpack<T>(words.x, input_repeats), y = unpack<T>(words.y, other_repeats);
        Pack<T> result;
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
          result.items[i] = apply<kOperation>(x.items[i], y.items[i], p.args);
        }
        result.store(out + at[0]);
      });
  if (blockIdx.x == 0 && static_cast<int>(threadIdx.x) < p.leftover) {
    const int64_t at = (p.units.count * kWidth + threadIdx.x) * sizeof(T);
    const T x = load_word<T>(input + (input_repeats ? 0 : at));
    const T y = kIsBinary ? load_word<T>(other + (other_repeats ? 0 : at)) : x;
    store_word(out + at, apply<kOperation>(x, y, p.args));
  }
}

__device__ __forceinline__ float compute_any(Operation operation, float x, float y, float alpha) {
  switch (operation) {
    case Operation::kAdd:
      return compute<Operation::kAdd>(x, y, alpha);
    case Operation::kMul:
      return compute<Operation::kMul>(x, y, alpha);
    case Operation::kSiluAndMul:
      return compute<Operation::kSiluAndMul>(x, y, alpha);
    case Operation::kRelu:
      return compute<Operation::kRelu>(x, y, alpha);
    case Operation::kSigmoid:
      return compute<Operation::kSigmoid>(x, y, alpha);
    case Operation::kSilu:
      return compute<Operation::kSilu>(x, y, alpha);
    case Operation::kGelu:
      return compute<Operation::kGelu>(x, y, alpha);
    default:
      return compute<Operation::kGeluTanh>(x, y, alpha);
  }
}

template <bool kIsFloat>
__global__ void __launch_bounds__(kUnitThreads) strided_elementwise(const StridedElementwise p) {
  using Bits = std::conditional_t<kIsFloat, uint32_t, uint64_t>;
  const auto load = [&](const void* data, int64_t offset) {
    return static_cast<Bits>(load_bits(static_cast<const char*>(data) + offset, p.element_bytes));
  };
  stream_units(
      p.units,
      [&](Place at) {
        const bool is_binary = p.operation <= Operation::kSiluAndMul;
        return Inputs<Bits>{load(p.args.input, at[1]), is_binary ? load(p.args.other, at[2]) : 0};
      },
      [&](Place at, Inputs<Bits> bits) {
        char* const out = static_cast<char*>(p.args.out) + at[0];
        if constexpr (kIsFloat) {
          const float x = float_from_bits(bits.x, p.dtype), y = float_from_bits(bits.y, p.dtype);
          store_float(out, p.dtype, 0, compute_any(p.operation, x, y, p.args.alpha));
        } else if (p.operation == Operation::kRelu) {
          const bool is_negative =
              p.dtype >= DType::kInt8 && (bits.x >> (8 * p.element_bytes - 1) & 1) != 0;
          store_bits(out, p.element_bytes, is_negative ? 0 : bits.x);
        } else {
          store_bits(out, p.element_bytes,
                     p.operation == Operation::kAdd
                         ? apply<Operation::kAdd>(bits.x, bits.y, p.args)
                         : apply<Operation::kMul>(bits.x, bits.y, p.args));
        }
      });
}

template <Operation kOperation>
Kernel<PackedElementwise> packed_for(DType dtype) {
  const auto pick = [](auto element) {
    return kernel_of(packed_elementwise<kOperation, decltype(element)>);
  };
  if constexpr (kOperation <= Operation::kMul) {
    if (!is_float(dtype)) return visit_width(dtype, pick);
  } else if constexpr (kOperation == Operation::kRelu) {
    if (!is_float(dtype)) return visit_integer(dtype, pick);
  }
  return visit_device_float(dtype, pick);
}

}  // namespace

Kernel<PackedElementwise> packed_elementwise_kernel(Operation operation, DType dtype) {
  constexpr Kernel<PackedElementwise> (*kPickers[])(DType) = {
      packed_for<Operation::kAdd>,        packed_for<Operation::kMul>,
      packed_for<Operation::kSiluAndMul>, packed_for<Operation::kRelu>,
      packed_for<Operation::kSigmoid>,    packed_for<Operation::kSilu>,
      packed_for<Operation::kGelu>,       packed_for<Operation::kGeluTanh>};
  return kPickers[static_cast<int>(operation)](dtype);
}

Kernel<StridedElementwise> strided_elementwise_kernel(DType dtype) {
  return is_float(dtype) ? kernel_of(strided_elementwise<true>)
                         : kernel_of(strided_elementwise<false>);
}

}  // namespace hotops::simt
