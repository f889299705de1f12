#pragma once

#include <cstdint>

namespace hotops::cpu {

constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int64_t count);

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
