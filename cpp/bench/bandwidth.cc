// The read-bandwidth probe. Kernels are judged against it, so it reports the best pass of the
// best reader.

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

#include "bench/benchmarks.h"
#include "bench/readers.h"
#include "core/arithmetic.h"

namespace hotops::bench {
namespace {

constexpr int64_t kHugePageBytes = 2 << 20;
constexpr size_t kFinalists = 4;

// Times `visit(chunk)` over all chunks. A thread starts on its own share, which it was first to
// touch and so has nearby, and then helps the others.
template <class Visit>
double time_pass(int threads, int64_t chunks, const Visit& visit) {
  struct alignas(128) Share {
    std::atomic<int64_t> next;
    int64_t end;
    double started, finished;
  };
  std::vector<Share> shares(threads);
  for (int thread = 0; thread < threads; ++thread) {
    shares[thread].next = chunks * thread / threads;
    shares[thread].end = chunks * (thread + 1) / threads;
  }
  std::atomic<int> ready = 0;
  const auto work = [&](int thread) {
    for (++ready; ready < threads;) std::this_thread::yield();
    shares[thread].started = seconds_now();
    for (int step = 0; step < threads; ++step) {
      Share& share = shares[(thread + step) % threads];
      for (int64_t chunk; (chunk = share.next++) < share.end;) visit(chunk);
    }
    shares[thread].finished = seconds_now();
  };
  std::vector<std::thread> helpers;
  for (int thread = 1; thread < threads; ++thread) helpers.emplace_back(work, thread);
  work(0);
  for (std::thread& helper : helpers) helper.join();

  double started = shares[0].started, finished = shares[0].finished;
  for (const Share& share : shares) {
    started = std::min(started, share.started);
    finished = std::max(finished, share.finished);
  }
  return finished - started;
}

// Memory that holds 0, 1, 2, ..., so that no two pages are alike and the sum is known.
class CountingMemory {
 public:
  CountingMemory(int threads, int64_t bytes)
      : threads_(threads), chunks_(ceil_div(bytes / 8, kChunkWords)) {
    const size_t size = round_up((chunks_ * kChunkWords + kLookAheadWords) * 8, kHugePageBytes);
    words_.reset(static_cast<uint64_t*>(std::aligned_alloc(kHugePageBytes, size)));
    if (words_ == nullptr) throw std::runtime_error("not enough memory for the bandwidth probe");
#if defined(MADV_HUGEPAGE)
    madvise(words_.get(), size, MADV_HUGEPAGE);  // where it is refused, small pages still work
#endif
    time_pass(threads_, chunks_, [&](int64_t chunk) {
      std::iota(start_of(chunk), start_of(chunk + 1), static_cast<uint64_t>(chunk * kChunkWords));
    });
  }

  double bytes_per_second(const Reader& reader) const {
    std::atomic<uint64_t> sum = 0;
    const double seconds =
        time_pass(threads_, chunks_, [&](int64_t chunk) { sum += reader.sum(start_of(chunk)); });
    const uint64_t words = chunks_ * kChunkWords;
    if (sum != words / 2 * (words - 1)) throw std::runtime_error("wrong sum from " + reader.name);
    return static_cast<double>(words * 8) / seconds;
  }

 private:
  struct Free {
    void operator()(uint64_t* words) const { std::free(words); }
  };

  uint64_t* start_of(int64_t chunk) const { return words_.get() + chunk * kChunkWords; }

  int threads_;
  int64_t chunks_;
  std::unique_ptr<uint64_t, Free> words_;
};

struct Entrant {
  Reader reader;
  double best = 0;
  std::vector<double> rates = {};
};

// Leaves the fastest first.
void race(const CountingMemory& memory, std::vector<Entrant>& entrants, int64_t passes) {
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (Entrant& entrant : entrants) {
      entrant.rates.push_back(memory.bytes_per_second(entrant.reader));
      entrant.best = std::max(entrant.best, entrant.rates.back());
    }
  }
  std::sort(entrants.begin(), entrants.end(),
            [](const Entrant& a, const Entrant& b) { return a.best > b.best; });
}

}  // namespace

void print_read_bandwidth(int threads, int64_t bytes, int64_t passes) {
  const CountingMemory memory(threads, bytes);
  std::vector<Entrant> entrants;
  for (const Reader& reader : available_readers()) entrants.push_back({reader});
  race(memory, entrants, passes);
  entrants.resize(kFinalists);
  race(memory, entrants, 3 * passes);
  auto& [reader, best, rates] = entrants[0];
  std::ranges::sort(rates);
  std::printf("{\"bytes_per_second\": %.6g, \"median\": %.6g, \"reader\": \"%s\"}\n", best,
              rates[rates.size() / 2], reader.name.c_str());
}

}  // namespace hotops::bench
