#include <pthread.h>
#include <signal.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "backends/cpu/openmp.h"
#include "backends/cpu/threads.h"
#include "core/arithmetic.h"

namespace hotops::cpu {
namespace {

using std::chrono::microseconds;

// Long enough to bridge the small calls between two products of a decode step, and short enough
// to leave the core to another library's threads.
constexpr microseconds kWorkerSpin{200};
// A task that takes longer probably lost its core; sleeping lets it have ours.
constexpr microseconds kCallerSpin{100};

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Rounding and flush-to-zero are per thread, and a result may not depend on who computed it.
uint64_t float_mode() {
  uint64_t mode = 0;
#if defined(__x86_64__)
  mode = __builtin_ia32_stmxcsr() & ~0x3fu;
#elif defined(__aarch64__)
  asm volatile("mrs %0, fpcr" : "=r"(mode));
#endif
  return mode;
}

void adopt_float_mode(uint64_t mode) {
  if (mode == float_mode()) return;
#if defined(__x86_64__)
  __builtin_ia32_ldmxcsr(static_cast<unsigned>(mode));
#elif defined(__aarch64__)
  asm volatile("msr fpcr, %0" : : "r"(mode));
#endif
}

// Lets threads wait for a condition on sequentially consistent atomics: spinning, then asleep.
class alignas(64) Signal {
 public:
  template <class Ready>
  void wait(microseconds spin, bool yields, Ready ready) {
    if (ready()) return;
    const auto deadline = std::chrono::steady_clock::now() + spin;
    do {
      for (int i = 0; i < 32; ++i) {
        if (ready()) return;
        relax();
      }
      if (yields) std::this_thread::yield();
    } while (std::chrono::steady_clock::now() < deadline);
    std::unique_lock lock(mutex_);
    while (true) {
      has_sleeper_.store(true);
      if (ready()) return;
      woken_.wait(lock);
    }
  }

  void notify() {
    if (!has_sleeper_.load()) return;
    {
      std::lock_guard lock(mutex_);
      has_sleeper_.store(false);
    }
    woken_.notify_all();
  }

 private:
  std::atomic<bool> has_sleeper_{false};
  std::mutex mutex_;
  std::condition_variable woken_;
};

// A thread's unclaimed chunks. The team size travels in the same word, so that a worker who
// arrives late cannot claim from a newer job that has no room for it.
struct Share {
  uint64_t begin : 24;
  uint64_t end : 24;
  uint64_t team : 16;
};
constexpr int64_t kMaxChunks = 1 << 23;

class Pool {
 public:
  // One that borrows OpenMP's threads has none of its own.
  explicit Pool(bool borrows) : borrows_(borrows) {}

  // False if another call has the pool: that caller does better alone than waiting.
  bool try_run(int64_t tasks, int threads, TaskFunction function, const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const int64_t chunk_size = ceil_div(tasks, kMaxChunks);
    const int64_t chunks = ceil_div(tasks, chunk_size);
    const int wanted = static_cast<int>(lesser(threads, chunks));
    const int team = borrows_ ? wanted : hire(wanted);
    job_ = {function, context, tasks, chunk_size, float_mode(), team};
    unfinished_.store(chunks, std::memory_order_relaxed);
    for (int i = 0; i < team; ++i) {
      Share share{};
      share.begin = chunks * i / team;
      share.end = chunks * (i + 1) / team;
      share.team = team;
      seats_[i].share.store(share);
    }
    if (borrows_) {
      run_on_openmp(work_as_guest, this);
    } else {
      for (int i = 1; i < team; ++i) seats_[i].has_work.notify();
      work(0, team);
      finished_.wait(kCallerSpin, false, [&] { return unfinished_.load() == 0; });
    }
    busy_.store(false, std::memory_order_release);
    return true;
  }

 private:
  struct Job {
    TaskFunction function;
    const void* context;
    int64_t tasks;
    int64_t chunk_size;
    uint64_t float_mode;
    int team;
  };
  struct alignas(64) Seat {
    std::atomic<Share> share{};
    Signal has_work;
  };

  // Returns how many of the `wanted` threads exist, the caller included.
  int hire(int wanted) {
    if (hired_ >= wanted) return wanted;
    // Workers inherit a full mask, so that signals go to the program's own threads.
    sigset_t all, previous;
    sigfillset(&all);
    for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGPROF}) sigdelset(&all, fault);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    try {
      for (; hired_ < wanted; ++hired_) std::thread(&Pool::serve, this, hired_).detach();
    } catch (const std::exception&) {
      // The system allows no more threads; fewer give the same result.
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    return hired_;
  }

  [[noreturn]] void serve(int worker) {
    Seat& seat = seats_[worker];
    while (true) {
      Share share{};
      // By yielding, a worker that shares its core loses it between tasks, not within one.
      seat.has_work.wait(kWorkerSpin, true, [&] {
        share = seat.share.load();
        return share.begin < share.end;
      });
      work(worker, share.team);
    }
  }

  static void work_as_guest(void* self, int worker) {
    Pool& pool = *static_cast<Pool*>(self);
    if (worker >= pool.job_.team) return;
    const uint64_t own_mode = float_mode();
    pool.work(worker, pool.job_.team);
    adopt_float_mode(own_mode);
  }

  // Owners take from the front and others from the back, which keeps memory streams sequential.
  bool claim(int worker, int owner, int64_t& chunk) {
    std::atomic<Share>& slot = seats_[owner].share;
    Share seen = slot.load(std::memory_order_relaxed);
    while (seen.begin < seen.end && worker < static_cast<int>(seen.team)) {
      Share rest = seen;
      chunk = worker == owner ? rest.begin++ : --rest.end;
      if (slot.compare_exchange_weak(seen, rest, std::memory_order_acquire)) return true;
    }
    return false;
  }

  // `job_` is only read while holding an unreported chunk, which keeps its caller waiting.
  void work(int worker, int team) {
    int64_t done = 0;
    for (int step = 0; step < team; ++step) {
      for (int64_t chunk = 0; claim(worker, (worker + step) % team, chunk); ++done) {
        if (done == 0) adopt_float_mode(job_.float_mode);
        const int64_t end = lesser(job_.tasks, (chunk + 1) * job_.chunk_size);
        for (int64_t task = chunk * job_.chunk_size; task < end; ++task) {
          job_.function(job_.context, task, worker);
        }
      }
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) finished_.notify();
  }

  const bool borrows_;
  std::atomic<bool> busy_{false};
  int hired_ = 1;
  alignas(64) Job job_{};
  alignas(64) std::atomic<int64_t> unfinished_{0};
  Signal finished_;
  Seat seats_[kMaxThreads];
};

// Never destroyed: its threads may be at work while the process exits.
std::atomic<Pool*> own_pool{nullptr}, borrowing_pool{nullptr};

// A forked child has none of the threads, and perhaps their locks, so it starts afresh.
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { own_pool.store(nullptr); });

Pool* find_pool(bool borrows) {
  std::atomic<Pool*>& current = borrows ? borrowing_pool : own_pool;
  Pool* pool = current.load(std::memory_order_acquire);
  if (pool != nullptr) return pool;
  Pool* fresh = new (std::nothrow) Pool(borrows);
  if (current.compare_exchange_strong(pool, fresh)) return fresh;
  delete fresh;
  return pool;
}

}  // namespace

void run_tasks(int64_t tasks, int threads, TaskFunction function, const void* context) {
  Pool* pool = tasks > 1 && threads > 1 ? find_pool(openmp_threads() >= threads) : nullptr;
  if (pool != nullptr && pool->try_run(tasks, threads, function, context)) return;
  for (int64_t task = 0; task < tasks; ++task) function(context, task, 0);
}

}  // namespace hotops::cpu
