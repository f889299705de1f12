#pragma once

#include <cstddef>
#include <cstdint>

// ucontext makes a system call at every switch, so it is only the fallback.
#if defined(__x86_64__) && !defined(EMULATOR_UCONTEXT)

extern "C" void emulator_switch_stacks(void** save, void* resume);

namespace emulator {

class Context {
 public:
  // `entry` must not return.
  void start(void (*entry)(), char* stack, size_t bytes) {
    // From the top: room for a return address, the entry, and the six registers to restore.
    auto* top = reinterpret_cast<uintptr_t*>(stack + bytes);
    top[-1] = 0;
    top[-2] = reinterpret_cast<uintptr_t>(entry);
    stack_pointer_ = top - 8;
  }

  void switch_to(Context& next) { emulator_switch_stacks(&stack_pointer_, next.stack_pointer_); }

 private:
  void* stack_pointer_;
};

}  // namespace emulator

#else

#include <ucontext.h>

namespace emulator {

class Context {
 public:
  void start(void (*entry)(), char* stack, size_t bytes) {
    getcontext(&context_);
    context_.uc_stack.ss_sp = stack;
    context_.uc_stack.ss_size = bytes;
    makecontext(&context_, entry, 0);
  }

  void switch_to(Context& next) { swapcontext(&context_, &next.context_); }

 private:
  ucontext_t context_;
};

}  // namespace emulator

#endif
