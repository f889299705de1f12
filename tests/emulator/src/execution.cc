#include "execution.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>

#include <cstdint>
#include <cstdio>

#include "block.h"
#include "heap.h"
#include "state.h"

namespace emulator {
namespace {

struct sigaction previous_handler;
pthread_t executor;
int running_device;
sigjmp_buf abandon;

void record(Status status, const std::string& message) {
  if (!failed(state().faults[running_device])) state().faults[running_device] = status;
  const std::string line = "device " + std::to_string(running_device) + ": " + message + "\n";
  state().fault_log += line;
  std::fprintf(stderr, "emulated %s", line.c_str());
}

void on_memory_fault(int signal, siginfo_t* info, void*) {
  if (pthread_equal(pthread_self(), executor)) return heap::open(info->si_addr, running_device);
  // The access repeats, and meets the handler that the program chose.
  sigaction(signal, &previous_handler, nullptr);
}

}  // namespace

Execution::Execution() {
  executor = pthread_self();
  struct sigaction handler = {};
  handler.sa_sigaction = on_memory_fault;
  // The handler may jump out, and must not leave the signal blocked.
  handler.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &handler, &previous_handler);
}

Execution::~Execution() {
  close_memory();
  sigaction(SIGSEGV, &previous_handler, nullptr);
}

void Execution::close_memory() {
  if (!heap::close_all()) record(Status::kIllegalAddress, "wrote just outside an allocation");
}

void Execution::run(int device, const std::function<void()>& work) {
  if (device != running_device) close_memory();
  running_device = device;
  if (sigsetjmp(abandon, 0) == 0) work();
}

void fault(Status status, const std::string& message) {
  record(status, abandon_block() + message);
  siglongjmp(abandon, 1);
}

// Kernels are compiled with -fsanitize=alignment, which calls this.
struct SourceLocation {
  const char* file;
  uint32_t line;
};

extern "C" void __ubsan_handle_type_mismatch_v1_abort(const SourceLocation* at, uintptr_t) {
  fault(Status::kMisalignedAddress,
        "misaligned access at " + std::string(at->file) + ":" + std::to_string(at->line));
}

}  // namespace emulator
