#include "bench/readers.h"

namespace hotops::bench {
namespace {

enum class Prefetch { kNone, kNear, kFar, kNonTemporal };
constexpr const char* kPrefetchNames[] = {"no", "near", "far", "non-temporal"};

template <Prefetch kPrefetch>
[[gnu::always_inline]] inline void prefetch_ahead(const uint64_t* line) {
  if constexpr (kPrefetch == Prefetch::kNear) __builtin_prefetch(line + 64, 0, 3);
  if constexpr (kPrefetch == Prefetch::kFar) __builtin_prefetch(line + kLookAheadWords, 0, 2);
  if constexpr (kPrefetch == Prefetch::kNonTemporal) __builtin_prefetch(line + 128, 0, 0);
}

// Inlined into a function of each instruction set, which then decides the instructions.
template <int kVectorWords, int kStreams, Prefetch kPrefetch>
[[gnu::always_inline]] inline uint64_t sum_chunk(const uint64_t* chunk) {
  typedef uint64_t Vector __attribute__((vector_size(kVectorWords * 8), may_alias));
  constexpr int kVectorsPerLine = kLineWords / kVectorWords;
  constexpr int64_t kStreamWords = kChunkWords / kStreams;
  Vector sums[kVectorsPerLine] = {};
  for (int64_t word = 0; word < kStreamWords; word += kLineWords) {
#pragma GCC unroll 16
    for (int stream = 0; stream < kStreams; ++stream) {
      const uint64_t* line = chunk + stream * kStreamWords + word;
      prefetch_ahead<kPrefetch>(line);
#pragma GCC unroll 4
      for (int part = 0; part < kVectorsPerLine; ++part) {
        sums[part] += reinterpret_cast<const Vector*>(line)[part];
      }
    }
  }
  for (int part = 1; part < kVectorsPerLine; ++part) sums[0] += sums[part];
  uint64_t total = 0;
  for (int lane = 0; lane < kVectorWords; ++lane) total += sums[0][lane];
  return total;
}

struct Baseline {
  static constexpr const char* kName = "128-bit";
  template <int kStreams, Prefetch kPrefetch>
  static uint64_t sum(const uint64_t* chunk) {
    return sum_chunk<2, kStreams, kPrefetch>(chunk);
  }
};

#if defined(__x86_64__)
struct Avx2 {
  static constexpr const char* kName = "256-bit";
  template <int kStreams, Prefetch kPrefetch>
  [[gnu::target("avx2")]] static uint64_t sum(const uint64_t* chunk) {
    return sum_chunk<4, kStreams, kPrefetch>(chunk);
  }
};

struct Avx512 {
  static constexpr const char* kName = "512-bit";
  template <int kStreams, Prefetch kPrefetch>
  [[gnu::target("avx512f")]] static uint64_t sum(const uint64_t* chunk) {
    return sum_chunk<8, kStreams, kPrefetch>(chunk);
  }
};
#endif

template <class Isa, int kStreams, Prefetch... kPrefetches>
void add_prefetches(std::vector<Reader>& readers) {
  const std::string stem = std::string(Isa::kName) + " loads, " + std::to_string(kStreams) +
                           (kStreams == 1 ? " stream, " : " streams, ");
  (readers.push_back({stem + kPrefetchNames[static_cast<int>(kPrefetches)] + " prefetch",
                      &Isa::template sum<kStreams, kPrefetches>}),
   ...);
}

template <class Isa, int... kStreamCounts>
void add_streams(std::vector<Reader>& readers) {
  (add_prefetches<Isa, kStreamCounts, Prefetch::kNone, Prefetch::kNear, Prefetch::kFar,
                  Prefetch::kNonTemporal>(readers),
   ...);
}

template <class Isa>
void add_readers(std::vector<Reader>& readers) {
  add_streams<Isa, 1, 2, 4, 8, 16>(readers);
}

}  // namespace

std::vector<Reader> available_readers() {
  std::vector<Reader> readers;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) add_readers<Avx512>(readers);
  if (__builtin_cpu_supports("avx2")) add_readers<Avx2>(readers);
#endif
  if (readers.empty()) add_readers<Baseline>(readers);
  return readers;
}

}  // namespace hotops::bench
