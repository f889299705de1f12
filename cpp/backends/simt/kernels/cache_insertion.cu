#include "backends/simt/kernels/cache_insertion.h"

#include "backends/simt/device/row_index.cuh"
#include "backends/simt/device/words.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

template <class Word>
struct Entry {
  Word word;
  RowIndex slot;
};

template <class Word>
__device__ __forceinline__ void store_rounded(char* to, DType dtype, Word word) {
  constexpr int kCount = sizeof(Word) / sizeof(float);
  if constexpr (kCount > 0) {
    const auto wide = bits_as<Pack<float, kCount>>(word);
    Pack<uint16_t, kCount> narrow;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      narrow.items[i] = dtype == DType::kFloat16 ? from_float<Half>(wide.items[i]).bits
                                                 : from_float<BFloat16>(wide.items[i]).bits;
    }
    narrow.store(to);
  }
}

template <class Word>
__device__ __forceinline__ void insert(const CacheInsertion& p, const CacheInsertion::Side& side,
                                       int64_t block) {
  stream_units(
      side.words, block,
      [&](Offsets<3> at) {
        return Entry<Word>{load_word<Word>(side.tokens + at[1]), {p.slots + at[2], p.slot_dtype}};
      },
      [&](Offsets<3> at, const Entry<Word>& entry) {
        const int64_t slot = entry.slot.value(p.slot_dtype);
        if (slot < 0 || slot >= p.slot_count) return;
        const int64_t page = p.page_size.quotient(slot);
        const int64_t within = slot - page * p.page_size.value;
        char* const to = side.cache + page * side.page_stride + within * side.slot_stride;
        if (p.rounded_to == DType::kNone) return store_word(to + at[0], entry.word);
        store_rounded(to + at[0] / 2, p.rounded_to, entry.word);
      });
}

__global__ void __launch_bounds__(kUnitThreads) insert_into_caches(const CacheInsertion p) {
  const int64_t key_blocks = blocks_for_units(p.sides[0].words.count);
  for_each_block(key_blocks + blocks_for_units(p.sides[1].words.count), [&](int64_t block) {
    const bool is_value = block >= key_blocks;
    const CacheInsertion::Side& side = p.sides[is_value];
    visit_word(side.word_bytes, [&](auto word) {
      insert<decltype(word)>(p, side, is_value ? block - key_blocks : block);
    });
  });
}

}  // namespace

Kernel<CacheInsertion> cache_insertion_kernel() { return kernel_of(insert_into_caches); }

}  // namespace hotops::simt
