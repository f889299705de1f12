#include "backends/cpu/workspace.h"

#include "core/arithmetic.h"
#include "core/host_memory.h"
#include "core/per_thread.h"

namespace hotops::cpu {
namespace {

// One huge call should not pin its scratch for the life of the thread.
constexpr int64_t kKeptBytes = int64_t{256} << 20;

struct Workspace {
  HostBuffer buffer;
  int64_t bytes = 0;
};
thread_local Workspace* current = nullptr;

}  // namespace

std::byte* workspace(int64_t bytes, int workers) {
  if (__builtin_mul_overflow(bytes, workers, &bytes)) throw std::bad_alloc();
  Workspace& space = current != nullptr ? *current : create_for_thread(current);
  if (bytes > space.bytes || (space.bytes > kKeptBytes && bytes < space.bytes / 4)) {
    space = {};
    space.buffer = allocate_host(bytes);
    space.bytes = bytes;
  }
  return space.buffer.get();
}

}  // namespace hotops::cpu
