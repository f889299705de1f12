#include "core/weight_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include "core/arithmetic.h"
#include "core/host_memory.h"
#include "core/per_thread.h"

namespace hotops {
namespace {

constexpr int64_t kRegionBytes = int64_t{64} << 20;
constexpr int64_t kLeastShared = 64 << 10, kMostShared = kRegionBytes / 4;

// Each thread fills its own, so there is no lock for a fork to leave locked.
struct Region {
  std::weak_ptr<std::byte> memory;
  int64_t used = 0;
};
thread_local Region* current = nullptr;

}  // namespace

std::shared_ptr<std::byte> allocate_weight(int64_t bytes) {
  if (bytes < kLeastShared || bytes > kMostShared) return allocate_host(bytes);
  bytes = round_up(bytes, sysconf(_SC_PAGESIZE));
  Region& region = current != nullptr ? *current : create_for_thread(current);
  std::shared_ptr<std::byte> memory = region.memory.lock();
  if (!memory || region.used + bytes > kRegionBytes) {
    memory = allocate_host(kRegionBytes);
    region = {memory, 0};
  }
  std::byte* const piece = memory.get() + region.used;
  region.used += bytes;
  // A piece's pages go back at once, and the region's addresses with the last piece.
  return {piece, [memory, bytes](std::byte* freed) { madvise(freed, bytes, MADV_DONTNEED); }};
}

}  // namespace hotops
