#include "backends/simt/kernels/cache_insertion.h"

#include "backends/simt/device/cache_rounding.cuh"
#include "backends/simt/device/row_index.cuh"
#include "backends/simt/device/words.cuh"
#include "backends/simt/layout/units.cuh"

namespace hotops::simt {
namespace {

template <class Word>
struct Entry {
  Word word;
  RowIndex slot;
  float scale;
};

// A word holds elements with the bits of T.
template <class T, class Word>
__device__ __forceinline__ void store_narrowed(const CacheInsertion& p, char* slot, int64_t offset,
                                               Word word, float scale) {
  constexpr int kCount = sizeof(Word) / sizeof(T);
  if constexpr (kCount > 0) {
    constexpr int64_t kWidth = sizeof(T);
    const auto given = bits_as<Pack<T, kCount>>(word);
    if (!is_float8(p.cache_dtype)) {
      Pack<uint16_t, kCount> narrow;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const float value = float_from_bits(given.items[i], p.token_dtype);
        narrow.items[i] = cached_16_bits(p.cache_dtype, value);
      }
      return narrow.store(slot + offset / (kWidth / 2));
    }
    Pack<uint8_t, kCount> narrow;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float value = float_from_bits(given.items[i], p.token_dtype);
      narrow.items[i] = cached_8_bits(p.cache_dtype, value, scale);
    }
    narrow.store(slot + offset / kWidth);
  }
}

template <bool kNarrows, class Word>
__device__ __forceinline__ void insert(const CacheInsertion& p, const CacheInsertion::Side& side,
                                       int64_t block) {
  stream_units(
      side.words, block,
      [&](Offsets<4> at) {
        return Entry<Word>{load_word<Word>(side.tokens + at[1]),
                           {p.slots + at[2], p.slot_dtype},
                           kNarrows && side.scales != nullptr ? side.scales[at[3]] : 1};
      },
      [&](Offsets<4> at, const Entry<Word>& entry) {
        const int64_t slot = entry.slot.value(p.slot_dtype);
        if (slot < 0 || slot >= p.slot_count) return;
        const int64_t page = p.page_size.quotient(slot);
        const int64_t within = slot - page * p.page_size.value;
        char* const to = side.cache + page * side.page_stride + within * side.slot_stride;
        if constexpr (!kNarrows) {
          store_word(to + at[0], entry.word);
        } else if (p.token_dtype == DType::kFloat32) {
          store_narrowed<uint32_t>(p, to, at[0], entry.word, entry.scale);
        } else {
          store_narrowed<uint16_t>(p, to, at[0], entry.word, entry.scale);
        }
      });
}

template <bool kNarrows>
__global__ void __launch_bounds__(kUnitThreads) insert_into_caches(const CacheInsertion p) {
  const int64_t key_blocks = blocks_for_units(p.sides[0].words.count);
  for_each_block(key_blocks + blocks_for_units(p.sides[1].words.count), [&](int64_t block) {
    const bool is_value = block >= key_blocks;
    const CacheInsertion::Side& side = p.sides[is_value];
    visit_word(side.word_bytes, [&](auto word) {
      insert<kNarrows, decltype(word)>(p, side, is_value ? block - key_blocks : block);
    });
  });
}

}  // namespace

Kernel<CacheInsertion> cache_insertion_kernel(bool narrows) {
  return narrows ? kernel_of(insert_into_caches<true>) : kernel_of(insert_into_caches<false>);
}

}  // namespace hotops::simt
