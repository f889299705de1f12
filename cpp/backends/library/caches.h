#pragma once

// Writes keys and values into KV caches.

#include "backends/library/tables.h"
#include "ops/cache_insertion.h"

namespace hotops::library {

// Narrows as ops/cache_rounding.h says. `scales` broadcasts to `rows`, and may be absent.
void store_in_cache(const Scatter& scatter, const Value& cache, const Value& rows,
                    const Value& scales);

void insert(Composer& composer, const ops::CacheInsertion& insertion);

}  // namespace hotops::library
