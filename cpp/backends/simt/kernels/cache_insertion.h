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
    const float* scales;  // or null
    int64_t page_stride, slot_stride;
    int word_bytes;
    // Bytes into a slot of the tokens' dtype, `tokens` and `slots`, and elements into `scales`.
    IndexMap<4, 4> words;
  };

  const char* slots;
  DType slot_dtype, token_dtype, cache_dtype;
  int64_t slot_count;
  Divisor page_size;
  Side sides[2];
};

Kernel<CacheInsertion> cache_insertion_kernel(bool narrows);

}  // namespace hotops::simt
