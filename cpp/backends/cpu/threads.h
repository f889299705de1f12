#pragma once

#include <cstdint>

namespace hotops::cpu {

constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int64_t count);

// Into how many shares work of some nanoseconds divides, from 1 to `most`.
constexpr int shares_of(double nanoseconds, double least_share, int most) {
  const double shares = nanoseconds / least_share;
  return shares < 1 ? 1 : shares < most ? static_cast<int>(shares) : most;
}

inline int threads_for(double nanoseconds, double least_share) {
  return nanoseconds < 2 * least_share ? 1 : shares_of(nanoseconds, least_share, thread_count());
}

using TaskFunction = void (*)(const void* context, int64_t task, int worker);
void run_tasks(int64_t tasks, int threads, TaskFunction function, const void* context);

// Calls `body(task, worker)` once for each task, with `worker < threads`. Each thread starts on
// its own run of consecutive tasks and then takes what others have left, so which thread gets a
// task must not change the result. `body` must not throw.
template <class Body>
static void parallel_for(int64_t tasks, int threads, const Body& body) {
  if (threads <= 1 || tasks <= 1) {
    for (int64_t task = 0; task < tasks; ++task) body(task, 0);
    return;
  }
  const TaskFunction function = [](const void* context, int64_t task, int worker) {
    (*static_cast<const Body*>(context))(task, worker);
  };
  run_tasks(tasks, threads, function, &body);
}

}  // namespace hotops::cpu
