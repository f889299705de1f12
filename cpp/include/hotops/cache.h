#pragma once

#include <cstdint>

namespace hotops {

struct CacheInfo {
  uint64_t hot_hits = 0;
  uint64_t table_hits = 0;
  uint64_t misses = 0;
  uint64_t evictions = 0;
  uint64_t size = 0;
  uint64_t limit = 0;
};

// The calling thread's.
CacheInfo cache_info();

// Drops every cached plan, on all threads.
void clear_cache();

// Bounds each thread's cached plans. 0 turns caching off.
void set_cache_limit(uint64_t plans);

}  // namespace hotops
