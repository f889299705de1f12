#pragma once

#include "backends/simt/kernel.h"
#include "backends/simt/layout/index_map.h"
#include "core/dtype.h"

namespace hotops::simt {

// Writes keys and values into their slots of two paged caches.
struct CacheInsertion {
  struct Side {
    char* cache;
    const char* tokens;
    int64_t page_stride, slot_stride;
    int word_bytes;
    IndexMap<3, 3> words;  // bytes into a slot of the tokens' dtype, `tokens`, and `slots`
  };

  const char* slots;
  DType slot_dtype;
  DType rounded_to;  // of 16-bit caches under float32 tokens, and else kNone
  int64_t slot_count;
  Divisor page_size;
  Side sides[2];
};

Kernel<CacheInsertion> cache_insertion_kernel();

}  // namespace hotops::simt
