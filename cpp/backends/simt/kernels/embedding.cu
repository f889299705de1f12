#include "backends/simt/kernels/embedding.h"

#include "backends/simt/device/row_index.cuh"
#include "backends/simt/device/words.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

struct Place {
  int64_t out, column;
  RowIndex row;
};

// A map that also reads the index, so that a thread asks for all of its indices before any row.
struct Lookup {
  __device__ Place operator()(int64_t unit) const {
    const Offsets<3> at = p.units(unit);
    return {at[0], at[1], {p.indices + at[2], p.index_dtype}};
  }

  const EmbeddingParams& p;
  int64_t count;
};

template <class Word, class Store>
__device__ __forceinline__ void gather(const EmbeddingParams& p, Store store) {
  stream_units(
      Lookup{p, p.units.count},
      [&](Place at) {
        const int64_t row = at.row.value(p.index_dtype);
        if (row >= 0 && row < p.rows)
          return load_word<Word>(p.weight + row * p.row_stride + at.column);
        const uint64_t missing[2] = {p.missing, p.missing};
        return bits_as<Word>(missing);
      },
      store);
}

__global__ void __launch_bounds__(kUnitThreads) embed(const EmbeddingParams p) {
  visit_word(p.word_bytes, [&](auto model) {
    using Word = decltype(model);
    gather<Word>(p, [&](Place at, Word word) { store_word(p.out + at.out, word); });
  });
}

__global__ void __launch_bounds__(kUnitThreads) embed_widening(const EmbeddingParams p) {
  if (p.word_bytes == 2) {
    gather<uint16_t>(p, [&](Place at, uint16_t bits) {
      store_word(p.out + at.out, float_from_bits(bits, p.weight_dtype));
    });
    return;
  }
  gather<uint64_t>(p, [&](Place at, uint64_t bits) {
    Pack<float, EmbeddingParams::kWidenedPack> pack;
#pragma unroll
    for (float& item : pack.items) {
      item = float_from_bits(bits, p.weight_dtype);
      bits >>= 16;
    }
    pack.store(p.out + at.out);
  });
}

}  // namespace

Kernel<EmbeddingParams> embedding_kernel(bool widens) {
  return kernel_of(widens ? embed_widening : embed);
}

}  // namespace hotops::simt
