#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hotops::bench {

constexpr int64_t kLineWords = 8;
// About 1 MiB. The odd factor keeps a chunk's streams out of each other's cache sets.
constexpr int64_t kChunkWords = 16 * 1031 * kLineWords;
// How far past a chunk a reader may prefetch.
constexpr int64_t kLookAheadWords = 512;

// One way to read memory: `sum` adds up the words of a chunk that is aligned to 64 bytes.
struct Reader {
  std::string name;
  uint64_t (*sum)(const uint64_t* chunk);
};

// Each mix of vector width, number of streams and prefetching that this CPU can run.
std::vector<Reader> available_readers();

}  // namespace hotops::bench
