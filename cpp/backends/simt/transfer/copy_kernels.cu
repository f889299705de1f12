#include "backends/simt/transfer/copy_kernels.h"

#include "backends/simt/device/words.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

using Place = Offsets<2>;

template <int kAxes>
__device__ __forceinline__ void copy_block(const WordCopy<kAxes>& copy, int64_t block) {
  visit_word(copy.word_bytes, [&](auto model) {
    using Word = decltype(model);
    stream_units(
        copy.words, block, [&](Place at) { return load_word<Word>(copy.from + at[1]); },
        [&](Place at, Word word) { store_word(copy.to + at[0], word); });
  });
}

__global__ void __launch_bounds__(kUnitThreads) word_copy(const WordCopy<kMaxRank> p) {
  for_each_block(blocks_for_units(p.words.count), [&](int64_t block) { copy_block(p, block); });
}

__global__ void __launch_bounds__(kUnitThreads) word_copies(const WordCopies p) {
  for_each_block(p.first_blocks[p.count], [&](int64_t block) {
    int index = 0;
    while (block >= p.first_blocks[index + 1]) ++index;
    copy_block(p.copies[index], block - p.first_blocks[index]);
  });
}

// Between the floats that `packed_conversion` takes it uses the same instructions, which are
// quicker, and which give a NaN the same bits at any address.
__device__ __forceinline__ void store_converted(char* to, uint64_t bits,
                                                const Conversion& convert) {
  const DType from = convert.from.dtype;
  if (is_float(from) && is_float(convert.to.dtype) && (convert.from.bytes | convert.to.bytes) < 8) {
    store_float(to, convert.to.dtype, 0, float_from_bits(bits, from));
  } else {
    store_bits(to, convert.to.bytes, convert(bits));
  }
}

__global__ void __launch_bounds__(kUnitThreads) converting_copy(const ConvertingCopy p) {
  stream_units(
      p.units, [&](Place at) { return load_bits(p.from + at[1], p.conversion.from.bytes); },
      [&](Place at, uint64_t bits) { store_converted(p.to + at[0], bits, p.conversion); });
}

template <class To, class From>
__global__ void __launch_bounds__(kUnitThreads) packed_conversion(const ConvertingCopy p) {
  using Source = Pack<From, kConvertedPack>;
  stream_units(
      p.units, [&](Place at) { return load_word<typename Source::Word>(p.from + at[1]); },
      [&](Place at, typename Source::Word word) {
        const auto source = bits_as<Source>(word);
        Pack<To, kConvertedPack> result;
#pragma unroll
        for (int i = 0; i < kConvertedPack; ++i) {
          result.items[i] = from_float<To>(to_float(source.items[i]));
        }
        result.store(p.to + at[0]);
      });
  if (blockIdx.x == 0 && static_cast<int>(threadIdx.x) < p.leftover) {
    const int64_t index = p.units.count * kConvertedPack + threadIdx.x;
    reinterpret_cast<To*>(p.to)[index] =
        from_float<To>(to_float(reinterpret_cast<const From*>(p.from)[index]));
  }
}

// `Word` is as wide as an element that is read.
template <class Word, bool kConverts>
__global__ void __launch_bounds__(TiledCopy::kThreads) tiled_copy(const TiledCopy p) {
  constexpr int kTile = TiledCopy::tile_side(sizeof(Word)),
                kLinesAtOnce = TiledCopy::kThreads / kTile;
  // The padding spreads a column over the banks.
  __shared__ Word tile[kTile][kTile + (sizeof(Word) < 4 ? 4 / sizeof(Word) : 1)];
  const int lane = threadIdx.x % kTile, first_line = threadIdx.x / kTile;
  for_each_block(p.planes.count * p.read.tiles.value * p.written.tiles.value, [&](int64_t block) {
    const int64_t strip = p.written.tiles.quotient(block), plane = p.read.tiles.quotient(strip);
    const int64_t row = (block - strip * p.written.tiles.value) * kTile;
    const int64_t column = (strip - plane * p.read.tiles.value) * kTile;
    const int rows = static_cast<int>(lesser(p.written.size - row, kTile));
    const int columns = static_cast<int>(lesser(p.read.size - column, kTile));
    const Place at = p.planes(plane);

    int64_t from =
        at[1] + (row + first_line) * p.written.from_stride + (column + lane) * p.read.from_stride;
    Word words[kTile / kLinesAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kTile / kLinesAtOnce; ++i, from += kLinesAtOnce * p.written.from_stride) {
      if (lane < columns && first_line + i * kLinesAtOnce < rows) {
        words[i] = load_word<Word>(p.from + from);
      }
    }
#pragma unroll
    for (int i = 0; i < kTile / kLinesAtOnce; ++i)
      tile[first_line + i * kLinesAtOnce][lane] = words[i];
    __syncthreads();

    int64_t to =
        at[0] + (row + lane) * p.written.to_stride + (column + first_line) * p.read.to_stride;
    for (int line = first_line; lane < rows && line < columns; line += kLinesAtOnce) {
      if constexpr (kConverts) {
        store_converted(p.to + to, tile[lane][line], p.conversion);
      } else {
        store_word(p.to + to, tile[lane][line]);
      }
      to += kLinesAtOnce * p.read.to_stride;
    }
    __syncthreads();
  });
}

}  // namespace

Kernel<WordCopy<kMaxRank>> word_copy_kernel() { return kernel_of(word_copy); }
Kernel<WordCopies> word_copies_kernel() { return kernel_of(word_copies); }
Kernel<ConvertingCopy> converting_copy_kernel() { return kernel_of(converting_copy); }

Kernel<ConvertingCopy> packed_conversion_kernel(DType to, DType from) {
  return visit_device_float(to, [from](auto result) {
    return visit_device_float(from, [](auto source) {
      using To = decltype(result);
      using From = decltype(source);
      if constexpr (std::is_same_v<To, From>) {
        return Kernel<ConvertingCopy>{};
      } else {
        return kernel_of(packed_conversion<To, From>);
      }
    });
  });
}

Kernel<TiledCopy> tiled_copy_kernel(DType to, DType from) {
  return visit_width(from, [&](auto word) {
    using Word = decltype(word);
    return to == from ? kernel_of(tiled_copy<Word, false>) : kernel_of(tiled_copy<Word, true>);
  });
}

}  // namespace hotops::simt
