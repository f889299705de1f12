// Kernels are compiled with -fsanitize=thread only so that each access calls one of these
// functions. Page protection cannot keep a kernel from the host's memory, but they can.

#include "block.h"
#include "heap.h"
#include "launch.h"
#include "state.h"

// This library's constants and statics, which a device would have too.
extern "C" [[gnu::visibility("hidden")]] char __ehdr_start[], _end[];

namespace emulator {
namespace {

[[gnu::noinline]] void refuse_in_kernel() {
  // A kernel's file also has host code.
  if (!fiber_stacks.contains(__builtin_frame_address(0))) return;
  fault(Status::kIllegalAddress, "touched the host's memory");
}

[[gnu::always_inline]] inline void check(const char* address) {
  if (heap::is_device_address(address) || fiber_stacks.contains(address) ||
      (address >= __ehdr_start && address < _end) || shared_arena.contains(address)) {
    return;
  }
  refuse_in_kernel();
}

}  // namespace

extern "C" {

#define EMULATOR_HOOKS(size)                                      \
  void __tsan_read##size(const char* address) { check(address); } \
  void __tsan_write##size(const char* address) { check(address); }

EMULATOR_HOOKS(1)
EMULATOR_HOOKS(2)
EMULATOR_HOOKS(4)
EMULATOR_HOOKS(8)
EMULATOR_HOOKS(16)
EMULATOR_HOOKS(_range)

void __tsan_init() {}
void __tsan_vptr_update() {}
// For the guard of a static.
char __tsan_atomic8_load(const char* flag) { return __atomic_load_n(flag, __ATOMIC_ACQUIRE); }

}  // extern "C"
}  // namespace emulator
