#include "backends/cpu/openmp.h"

#include <dlfcn.h>
#include <pthread.h>

#include <utility>

#include "core/host_controls.h"

namespace hotops::cpu {
namespace {

// GCC's entry point for `omp parallel`, which LLVM's and Intel's runtimes have too.
struct Runtime {
  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags);
  int (*max_threads)();
  int (*thread_number)();
};

template <class Function>
bool find(Function*& function, const char* name) {
  function = reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr;
}

// In a forked child, GCC's runtime waits for ever for its parent's threads.
bool is_forked = false;
const int fork_handler = pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

const Runtime* find_runtime() {
  if (is_forked) return nullptr;
  static Runtime runtime;
  static const bool is_found = find(runtime.parallel, "GOMP_parallel") &&
                               find(runtime.max_threads, "omp_get_max_threads") &&
                               find(runtime.thread_number, "omp_get_thread_num");
  return is_found ? &runtime : nullptr;
}

thread_local bool borrows = false;

}  // namespace

int openmp_threads() { return borrows && find_runtime() ? find_runtime()->max_threads() : 0; }

void run_on_openmp(void (*body)(void*, int), void* context) {
  auto start = [=] { body(context, find_runtime()->thread_number()); };
  // Always the whole team, since a smaller one would end the other threads.
  find_runtime()->parallel([](void* self) { (*static_cast<decltype(start)*>(self))(); }, &start, 0,
                           0);
}

}  // namespace hotops::cpu

bool hotops::borrow_openmp_threads(bool borrows) { return std::exchange(cpu::borrows, borrows); }
