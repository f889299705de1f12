#pragma once

#include <chrono>
#include <cstdint>

namespace hotops::bench {

// Each prints one JSON object on stdout, and throws if a result is wrong.

struct CacheEffort {
  int64_t warm_up_calls;
  int64_t samples;
  int64_t calls_per_sample;
  int64_t rounds;
};
void print_cache_times(const CacheEffort& effort);

void print_read_bandwidth(int threads, int64_t bytes, int64_t passes);

inline double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace hotops::bench
