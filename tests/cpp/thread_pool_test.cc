// The CPU's thread pool: each task once, on a worker of its own, whoever else is calling.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <latch>
#include <thread>
#include <vector>

#include "backends/cpu/threads.h"
#include "check.h"

#if defined(__SANITIZE_THREAD__)
#define UNDER_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_THREAD_SANITIZER
#endif
#endif

namespace {

using hotops::cpu::parallel_for;

// The counters are plain integers, so the thread sanitizer sees any missing ordering.
void expect_each_task_once(int64_t tasks, int threads) {
  std::vector<int> runs(tasks);
  std::vector<int64_t> done_by(threads);
  parallel_for(tasks, threads, [&](int64_t task, int worker) {
    CHECK(worker >= 0 && worker < threads);
    ++runs[task];
    ++done_by[worker];
  });
  CHECK_EQ(std::ranges::count(runs, 1), tasks);
  int64_t total = 0;
  for (int64_t done : done_by) total += done;
  CHECK_EQ(total, tasks);
}

// Ends only if `threads` tasks really run at once.
template <class Body>
void on_each_worker(int threads, Body body) {
  std::latch all_here(threads);
  parallel_for(threads, threads, [&](int64_t, int worker) {
    all_here.arrive_and_wait();
    body(worker);
  });
}

void every_task_runs_once() {
  for (int64_t tasks : {0, 1, 2, 3, 7, 64, 1001}) {
    for (int threads : {1, 2, 3, 8}) expect_each_task_once(tasks, threads);
  }
}

// A worker that wakes late must not join a newer job whose team is too small for it.
void teams_may_shrink_and_grow() {
  for (int round = 0; round < 1500; ++round) expect_each_task_once(9, round % 2 == 0 ? 6 : 2);
}

void more_tasks_than_a_share_can_count() {
  constexpr int64_t kTasks = (1 << 23) + 3;
  struct alignas(64) Sum {
    int64_t value = 0;
  } sums[2];
  parallel_for(kTasks, 2, [&](int64_t task, int worker) { sums[worker].value += task + 1; });
  CHECK_EQ(sums[0].value + sums[1].value, kTasks * (kTasks + 1) / 2);
}

void workers_are_distinct_threads() {
  std::vector<std::thread::id> ids(4);
  on_each_worker(4, [&](int worker) { ids[worker] = std::this_thread::get_id(); });
  std::ranges::sort(ids);
  CHECK(std::ranges::adjacent_find(ids) == ids.end());
}

void others_take_over_from_a_stalled_thread() {
  constexpr int kTasks = 50;
  std::latch rest_done(kTasks - 1);
  std::atomic<bool> one_is_stalled{false};
  std::vector<int> done_by(2);
  parallel_for(kTasks, 2, [&](int64_t, int worker) {
    one_is_stalled.exchange(true) ? rest_done.count_down() : rest_done.wait();
    ++done_by[worker];
  });
  CHECK_EQ(std::ranges::min(done_by), 1);
}

void workers_round_as_their_caller_does() {
  const auto third = [] {
    volatile float one = 1, three = 3, result = one / three;
    return static_cast<float>(result);
  };
  std::vector<float> seen;
  for (int mode : {FE_DOWNWARD, FE_TONEAREST}) {
    std::fesetround(mode);
    seen.push_back(third());
    on_each_worker(3, [&](int) { CHECK_EQ(third(), seen.back()); });
  }
  CHECK(seen[0] < seen[1]);
}

void a_task_may_start_tasks() {
  parallel_for(6, 3, [](int64_t, int) { expect_each_task_once(10, 3); });
}

void callers_may_be_concurrent() {
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 4; ++caller) {
    callers.emplace_back([caller] {
      for (int round = 0; round < 300; ++round) expect_each_task_once(5 + round % 40, 2 + caller);
    });
  }
  for (std::thread& caller : callers) caller.join();
}

#ifndef UNDER_THREAD_SANITIZER  // which cannot follow a child that starts threads
void a_child_forked_during_a_job_gets_its_own_workers() {
  std::latch job_started(2), child_ended(1);
  std::thread caller([&] {
    parallel_for(2, 2, [&](int64_t, int) {
      job_started.count_down();
      child_ended.wait();
    });
  });
  job_started.wait();
  const pid_t child = fork();
  if (child == 0) {
    alarm(120);
    workers_are_distinct_threads();
    expect_each_task_once(100, 3);
    _exit(check::failures == 0 ? 0 : 1);
  }
  int status = -1;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
  child_ended.count_down();
  caller.join();
  expect_each_task_once(100, 3);
}
#endif

}  // namespace

int main() {
  alarm(300);  // ends a deadlock as a failure
  return check::run({
      TEST(every_task_runs_once),
      TEST(teams_may_shrink_and_grow),
      TEST(more_tasks_than_a_share_can_count),
      TEST(workers_are_distinct_threads),
      TEST(others_take_over_from_a_stalled_thread),
      TEST(workers_round_as_their_caller_does),
      TEST(a_task_may_start_tasks),
      TEST(callers_may_be_concurrent),
#ifndef UNDER_THREAD_SANITIZER
      TEST(a_child_forked_during_a_job_gets_its_own_workers),
#endif
  });
}
